"""What an undeclared write is about: its references and its money. docs/inference.md has the rules.

`fields.describe` runs where the write is made, and keeps what is safe to keep of its values.
`choice.infer` chooses among those, and runs in the audit, so that settings apply to old journals.
"""
