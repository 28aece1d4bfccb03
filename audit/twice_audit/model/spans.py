"""A span as the journal has it. Each field is named after the attribute that fills it."""

from typing import Literal

from msgspec import Struct, field
from msgspec.structs import force_setattr

from twice.formats import attributes as names
from twice_audit.model.base import Pointer
from twice_audit.model.history import TaskKind
from twice_audit.model.run import Ending

# No recorder writes it, and so no collector keeps it.
PRUNED = "twice.pruned"


class Span(Struct, frozen=True, omit_defaults=True, kw_only=True, gc=False):
    span_id: str
    start: int
    # None on a start record.
    end: int | None = None
    # The file's name and the line, and whether that line belongs to a hash chain.
    at: str = ""
    chained: bool = True
    # Whether this end record stands for its start record too, which was seen and left out.
    whole: bool = False
    # The other tracer whose spans it was made from; None if Twice recorded it.
    tracer: str | None = None

    id: str = field(name=names.ID)
    # One of the types in docs/journal.md. A later version may add more.
    type: str = field(name=names.TYPE)
    parent: str | None = field(default=None, name=names.PARENT)
    thread: str | None = field(default=None, name=names.THREAD)
    nearby_threads: tuple[str, ...] = field(default=(), name=names.NEARBY_THREADS)
    outcome: str = field(default="open", name=names.OUTCOME)
    error: str | None = field(default=None, name=names.ERROR_TYPE)
    code_file: str | None = field(default=None, name=names.CODE_FILE)
    code_line: int | None = field(default=None, name=names.CODE_LINE)
    namespace: str = field(default="", name=names.NAMESPACE)

    version: str | None = field(default=None, name=names.CODE_VERSION)
    langgraph: str | None = field(default=None, name=names.LANGGRAPH_VERSION)
    input_kind: str = field(default="continue", name=names.INPUT_KIND)
    input_digest: str | None = field(default=None, name=names.INPUT_DIGEST)
    input_names: str | None = field(default=None, name=names.INPUT_NAMES)
    input_ids: tuple[str, ...] = field(default=(), name=names.INPUT_IDS)
    notices: bool = field(default=False, name=names.NOTICES)
    input_parts: tuple[str, ...] = field(default=(), name=names.INPUT_PARTS)
    durability: str | None = field(default=None, name=names.DURABILITY)
    checkpointer: str | None = field(default=None, name=names.CHECKPOINTER)
    database: str | None = field(default=None, name=names.DATABASE)
    database_relative: str | None = field(default=None, name=names.DATABASE_RELATIVE)
    loaded: str | None = field(default=None, name=names.LOADED)
    loaded_parent: str | None = field(default=None, name=names.LOADED_PARENT)
    loaded_source: str = field(default="loop", name=names.LOADED_SOURCE)
    loaded_writes: int = field(default=0, name=names.LOADED_WRITES)
    loaded_answer: bool = field(default=False, name=names.LOADED_ANSWER)
    addressed: bool = field(default=False, name=names.ADDRESSED)
    first: str | None = field(default=None, name=names.FIRST)
    last: str | None = field(default=None, name=names.LAST)

    node: str = field(default="", name=names.NODE)
    task: str = field(default="", name=names.TASK)
    task_kind: TaskKind = field(default="node", name=names.TASK_KIND)
    task_index: int = field(default=0, name=names.TASK_INDEX)
    checkpoint: str = field(default="", name=names.CHECKPOINT)
    step: int = field(default=0, name=names.STEP)
    attempt: int = field(default=1, name=names.ATTEMPT)
    routes: tuple[str, ...] = field(default=(), name=names.ROUTES)
    questions: tuple[str, ...] = field(default=(), name=names.QUESTIONS)
    other_threads: tuple[str, ...] = field(default=(), name=names.OTHER_THREADS)

    tool: str | None = field(default=None, name=names.TOOL)
    tool_call: str | None = field(default=None, name=names.TOOL_CALL)
    client: str | None = field(default=None, name=names.CLIENT)
    hosts_tools: bool = field(default=False, name=names.HOSTS_TOOLS)

    kind: str | None = field(default=None, name=names.KIND)
    subject: str | None = field(default=None, name=names.SUBJECT)
    amount: str | None = field(default=None, name=names.AMOUNT)
    currency: str | None = field(default=None, name=names.CURRENCY)
    provider: str | None = field(default=None, name=names.PROVIDER)
    provider_id: str | None = field(default=None, name=names.PROVIDER_ID)
    key: str | None = field(default=None, name=names.KEY)
    key_origin: Literal["app", "sdk", "guard"] = field(default="app", name=names.KEY_ORIGIN)
    guarded: str | None = field(default=None, name=names.GUARD)
    claim: str | None = field(default=None, name=names.GUARD_CLAIM)
    marked: bool = field(default=False, name=names.MARKED)
    ledger_key: str | None = field(default=None, name=names.LEDGER_KEY)

    channel: str = field(default="http", name=names.CHANNEL)
    verb: str = field(default="", name=names.VERB)
    reply: str | None = field(default=None, name=names.REPLY)
    method: str = field(default="", name=names.METHOD)
    host: str = field(default="", name=names.HOST)
    path: str = field(default="", name=names.PATH)
    status: int | None = field(default=None, name=names.STATUS)
    role: str = field(default="presumed", name=names.ROLE)
    content: str | None = field(default=None, name=names.CONTENT)
    # None in a journal that keeps none, and where the values could not be read.
    fields: tuple[str, ...] | None = field(default=None, name=names.FIELDS)
    keyless: bool = field(default=False, name=names.KEYLESS)
    idempotent: bool = field(default=False, name=names.IDEMPOTENT)
    row_key: str | None = field(default=None, name=names.ROW_KEY)
    receipt: bool | None = field(default=None, name=names.RECEIPT)
    answer: str | None = field(default=None, name=names.ANSWER)
    answer_digest: str | None = field(default=None, name=names.ANSWER_DIGEST)
    key_account: str | None = field(default=None, name=names.KEY_ACCOUNT)
    key_credential: str | None = field(default=None, name=names.KEY_CREDENTIAL)
    key_expected: str | None = field(default=None, name=names.KEY_EXPECTED)

    # What `twice prune` kept of the thread, as JSON.
    pruned: str | None = field(default=None, name=PRUNED)

    def __post_init__(self) -> None:
        # A journal that names no channel has mail as a method and a status.
        if self.method == "SMTP":
            reply = self.status and f"SMTP {self.status}"
            mail = {"channel": "mail", "verb": "SMTP", "reply": reply, "method": "", "status": None}
            for name, value in mail.items():
                force_setattr(self, name, value)

    @property
    def destination(self) -> tuple[str, str, str]:
        return self.verb or self.method, self.host, self.path

    @property
    def pointer(self) -> Pointer:
        return Pointer("span", self.span_id, self.at)

    @property
    def route(self) -> str:
        return f"{self.verb or self.method} {self.host}{self.path}"

    @property
    def code(self) -> str | None:
        return f"{self.code_file}:{self.code_line}" if self.code_file else None


class ForeignSpan(Struct, array_like=True, kw_only=True, gc=False):
    """What the audit keeps of another tracer's span until its whole trace has been read."""

    trace: str
    id: str
    parent: str | None
    start: int
    end: int | None
    at: str
    thread: str | None = None
    # Of an HTTP client's span.
    call: Span | None = None

    # Of a span that has LangGraph's metadata.
    tracer: str | None = None
    outcome: Ending = "finished"
    error: str | None = None
    # The checkpoint that its invocation was told to start from.
    addressed: str | None = None
    # Of the task that it is part of: `node:task id`, after those of the tasks around that.
    namespace: str = ""
    # Whether it has the name of the task's node.
    is_task: bool = False
    step: int = 0
    kind: TaskKind = "node"
    index: int = 0

    @property
    def node(self) -> str:
        return self.namespace.rpartition("|")[2].partition(":")[0]

    @property
    def task(self) -> str:
        return self.namespace.rpartition(":")[2]

    @property
    def graph_namespace(self) -> str:
        """An error handler's namespace holds that of the task that failed."""
        return "|".join(self.namespace.split("|")[: -2 if self.kind == "handler" else -1])
