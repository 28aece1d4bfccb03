_COLUMNS = ("none", "refused", "503", "response-lost", "killed", "resumed-twice")


def table(result):
    """For each effect, its counts under those of `_COLUMNS` that it met."""
    return [[e.reached[fault] for fault in _COLUMNS if fault in e.reached] for e in result.effects]


def column(result, fault):
    return [effect.reached.get(fault) for effect in result.effects]


ONCE = [1, 1, 1, 1, 1]
UNGUARDED = [1, 1, 1, 2, 2]
