"""The attributes that give a run's session, user and environment."""

# Where emitters put the metadata that an application gives them.
_METADATA = (
    r"(langfuse\.(trace|observation)\.metadata|langsmith\.metadata|ai\.telemetry\.metadata"
    r"|mastra\.metadata|traceloop\.association\.properties|ai\.settings\.(runtimeC|c)ontext)\."
)
# Regular expressions for whole keys, in order of preference.
LABEL_PATTERNS = {
    "session": (
        r"session\.id",
        r"(langfuse|gen_ai)\.session\.id|mlflow\.trace\.session|scope\.agentic\.session",
        rf"{_METADATA}(langfuse_)?session(_id|Id)",
    ),
    # Some frameworks invent these for each run, so a session that the application gave wins.
    "conversation": (
        r"gen_ai\.conversation\.id|gcp\.vertex\.agent\.session_id",
        rf"{_METADATA}(thread|conversation)(_id|Id)",
    ),
    "user": (
        r"user\.id",
        r"(langfuse|gen_ai)\.user\.id|enduser\.(pseudo\.)?id|mlflow\.(trace\.)?user",
        rf"{_METADATA}(langfuse_)?user(_id|Id)|mastra\.metadata\.resourceId",
        r"(llm|gen_ai(\.request)?)\.user|metadata\.user_api_key_end_user_id",
    ),
    "environment": (
        r"deployment\.environment\.name",
        r"deployment\.environment",
        rf"(langfuse|gen_ai|sentry|service)\.environment|{_METADATA}(environment|env)",
    ),
}
