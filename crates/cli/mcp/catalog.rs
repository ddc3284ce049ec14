//! The tools: their arguments, and what a model is told of them.
//!
//! An argument that is not here cannot be given. So none can name a command, trust, isolation or a way round the gate.

use std::path::PathBuf;
use std::sync::{Arc, LazyLock};

use rmcp::model::{JsonObject, Tool, ToolAnnotations};
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::Deserialize;

use crate::args::MOST_ATTEMPTS;

const WORKFLOW: &str = "strawpot runs coding agents on this git repository, each in a session with its own copy of \
    the files. The usual way: `start` one session for each independent task, `wait` for them, read `last_message` \
    and `diff`, reply with `send` if needed, and then `merge` or `discard` each. Work only lands if the project's \
    checks pass on the merged result. Sessions go on by themselves between calls.";

pub(super) fn instructions(is_for_lead: bool) -> String {
    let place = match is_for_lead {
        true => {
            "You see only the sessions that you start. They begin with your files as they are, committed or \
            not, and `merge` brings their work into your files and onto your branch. Leave none unfinished: until \
            then your own work cannot land. Stay on your branch. One that is kept as `child_outstanding` has \
            delegates of its own: `send` it a message to merge or discard them."
        }
        false => {
            "Sessions begin at the user's last commit, and `merge` lands them on the user's branch. Some \
            may be the user's own: leave those alone unless you are asked."
        }
    };
    format!("{WORKFLOW} {place}")
}

#[derive(Debug, Deserialize)]
#[serde(tag = "name", content = "arguments", rename_all = "snake_case")]
pub(super) enum Call {
    Start(Start),
    Create(Create),
    Sessions(Sessions),
    Show(Show),
    Wait(Wait),
    Send(Send),
    Diff(Diff),
    Verify(One),
    Merge(Merge),
    Stop(One),
    Discard(One),
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Start {
    /// All that the agent needs to know, and when it is done. It sees nothing of your conversation.
    pub(super) task: String,
    /// The session's id: lower-case letters, digits, - and _. By default one is made up.
    pub(super) name: Option<String>,
    /// `implementer`; `reviewer`, which reads the uncommitted changes and lands nothing; `lead`, which can delegate in turn; or one of the project's.
    pub(super) role: Option<String>,
    /// One of the user's agents, such as `claude` or `codex`. By default the configured one.
    pub(super) agent: Option<String>,
    /// Check out only these folders, and hold back changes outside them.
    #[serde(default)]
    pub(super) sparse: Vec<String>,
    /// Run the task this many times, as NAME-1, NAME-2 and so on. Merge the best, and discard the rest.
    #[schemars(range(min = 1, max = MOST_ATTEMPTS))]
    pub(super) attempts: Option<usize>,
    /// Where to start from: `head`, `dirty` (with the user's uncommitted work), `fresh` (the remote's default branch) or a revision.
    pub(super) base: Option<String>,
    /// Stop the agent after this long, such as `90s` or `2h`.
    pub(super) timeout: Option<String>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Create {
    /// The session's id: lower-case letters, digits, - and _. By default one is made up.
    pub(super) name: Option<String>,
    /// What the work is for. It becomes the commit message.
    pub(super) task: Option<String>,
    /// A role whose settings are to apply.
    pub(super) role: Option<String>,
    /// Check out only these folders, and hold back changes outside them.
    #[serde(default)]
    pub(super) sparse: Vec<String>,
    /// As for `start`.
    pub(super) base: Option<String>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Sessions {
    /// Include the finished ones.
    #[serde(default)]
    pub(super) all: bool,
    /// The `next_cursor` of the page before.
    pub(super) cursor: Option<String>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Show {
    /// The session's `id` or `name`.
    pub(super) id: String,
    /// The `next_cursor` of the page before.
    pub(super) cursor: Option<String>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Wait {
    /// By default all that run, and those whose end you have not been told of.
    #[serde(default)]
    pub(super) ids: Vec<String>,
    /// Return only the first that ends or needs an answer.
    #[serde(default)]
    pub(super) any: bool,
    /// Return sooner than usual.
    #[schemars(range(min = 0, max = 40))]
    pub(super) seconds: Option<u64>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Send {
    /// The session's `id` or `name`.
    pub(super) id: String,
    /// The message.
    #[serde(alias = "message")]
    pub(super) text: String,
    /// For a session that is held by a conflict or a failed verify: hand that to its agent, with `text` as your advice. It then tries again to land.
    #[serde(default)]
    pub(super) fix: bool,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Diff {
    /// The session's `id` or `name`.
    pub(super) id: String,
    /// Only which files changed, and by how much.
    #[serde(default)]
    pub(super) stat: bool,
    /// Only these files or folders.
    #[serde(default)]
    pub(super) paths: Vec<PathBuf>,
    /// The `next_cursor` of the page before.
    pub(super) cursor: Option<String>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Merge {
    /// The session's `id` or `name`.
    pub(super) id: String,
    /// The commit message. By default the agent's, or else the task.
    pub(super) message: Option<String>,
    /// By default the session's own.
    pub(super) merge_strategy: Option<Commits>,
}

/// The merge strategies that neither push nor write uncommitted files.
#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(description = "")]
pub(super) enum Commits {
    Merge,
    Squash,
    Rebase,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct One {
    /// The session's `id` or `name`.
    pub(super) id: String,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Effect {
    Looks,
    Adds,
    /// It changes the user's branch, or ends or drops work. All of that can be taken back.
    Destroys,
}

pub(super) fn has_tool(name: &str) -> bool {
    static TOOLS: LazyLock<Vec<Tool>> = LazyLock::new(|| tools(false));
    TOOLS.iter().any(|tool| tool.name == name)
}

pub(super) fn tools(is_for_lead: bool) -> Vec<Tool> {
    use Effect::{Adds, Destroys, Looks};
    let mut tools = vec![
        tool::<Start>(
            "start",
            Adds,
            "Hand a task to a new agent, in an environment of its own. It returns at once with the session, and the \
            agent works in the background: call `wait` next. Start several before you wait, and give each other \
            files to change, so that they do not conflict.",
        ),
        tool::<Create>(
            "create",
            Adds,
            "Make a session with no agent. If you can write to its `path`, work there yourself, apart from the \
            user's files. `send` starts an agent in it. End it with `merge` or `discard`.",
        ),
        tool::<Sessions>(
            "sessions",
            Looks,
            "List the unfinished sessions, with their `state`, their changes so far, and what they would conflict \
            with. Do not poll this: use `wait`.",
        ),
        tool::<Show>(
            "show",
            Looks,
            "Describe one session. `state` is `queued`, `running` or `open`; or `kept`, when its work waits for you, \
            and `reason` and `detail` say why; or it is finished, as `landed`, `unchanged` or `discarded`. \
            `last_message` is what its agent last said.",
        ),
        tool::<Wait>(
            "wait",
            Looks,
            "Wait until sessions have ended or need an answer, and return them. It returns within 45 seconds in any \
            case: call it again for those marked `unfinished`. Read each `last_message`, since an agent that \
            has a question ends with it: reply with `send`. `kept` with the reason `requested` means that the work \
            is ready for `diff` and `merge`.",
        ),
        tool::<Send>(
            "send",
            Adds,
            "Answer a session's agent, or ask it for changes. It goes on in the same conversation and files, whether \
            it was busy or had ended. Call `wait` for its reply.",
        ),
        tool::<Diff>(
            "diff",
            Looks,
            "A session's changes as a patch, uncommitted ones included. This is what `merge` would land, so read it \
            first. A long one comes in pages.",
        ),
        tool::<One>(
            "verify",
            Adds,
            "Run the project's checks on a session's work as it would land, without landing it. `verified` is the \
            verdict, or null if the project has no checks, and `verify_failure` says what failed.",
        ),
        tool::<Merge>(
            "merge",
            Destroys,
            "Land a session that has ended, if the project's checks pass on the merged result. Look at `state`: \
            `landed`, or `published` where the project works by pull requests. If it is still `kept`, nothing has \
            landed and `detail` says why. For `conflict` or `verify_failed`, call `send` with `fix`.",
        ),
        tool::<One>(
            "stop",
            Destroys,
            "Stop a session's agent, and any delegates of its own. Its work so far is kept, for `diff`, `send`, \
            `merge` or `discard`.",
        ),
        tool::<One>(
            "discard",
            Destroys,
            "Drop the work of a session that has ended, and free its environment. The user can still bring it back.",
        ),
    ];
    for tool in tools.iter_mut().filter(|_| is_for_lead) {
        let properties = Arc::make_mut(&mut tool.input_schema).get_mut("properties");
        properties.and_then(|properties| properties.as_object_mut()?.remove("base"));
    }
    tools
}

fn tool<Arguments: JsonSchema>(name: &'static str, effect: Effect, description: &'static str) -> Tool {
    // Not every client follows references.
    let generator = SchemaSettings::draft2020_12().with(|it| it.inline_subschemas = true).into_generator();
    let mut schema: JsonObject =
        generator.into_root_schema_for::<Arguments>().as_object().cloned().unwrap_or_default();
    schema.remove("title");
    let hints =
        ToolAnnotations::new().read_only(effect == Effect::Looks).destructive(effect == Effect::Destroys);
    Tool::new(name, description, schema).with_annotations(hints.open_world(false))
}
