def table(result):
    """For each effect: none, refused, 503, response-lost, killed and perhaps resumed-twice."""
    return [list(effect.reached.values()) for effect in result.effects]


ONCE = [1, 1, 1, 1, 1]
UNGUARDED = [1, 1, 1, 2, 2]
