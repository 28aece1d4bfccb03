"""A contract for import-linter, whose own wildcards cannot say "begins with an underscore"."""

from importlinter import Contract, ContractCheck, output


class PrivateModules(Contract):
    """No package imports a module of another's whose name, or whose folder's, begins with `_`."""

    def check(self, graph, verbose):
        found = [
            f"{importer} -> {module}"
            for module in sorted(graph.modules)
            if "._" in module
            for importer in sorted(graph.find_modules_that_directly_import(module))
            if importer.partition(".")[0] != module.partition(".")[0]
        ]
        return ContractCheck(kept=not found, metadata={"imports": found})

    def render_broken_contract(self, check):
        for found in check.metadata["imports"]:
            output.print_error(found)
