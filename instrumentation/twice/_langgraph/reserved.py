"""Names that LangGraph keeps for itself, among a task's writes and in its path."""

INTERRUPT = "__interrupt__"
PUSH = "__pregel_push"
SENDS = "__pregel_tasks"
