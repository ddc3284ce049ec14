//! The examples at the end of `--help`.

pub(crate) const GENERAL: &str = r#"Examples:
  strawpot start --detach --name api --task "Fix it"   Leave an agent to work
  strawpot watch                                       See who needs you
  strawpot send api "Use a fake clock"                 Answer it
  strawpot diff api                                    Review its work
  strawpot merge api                                   Land it

`strawpot COMMAND --help` has each command's flags.

Exit codes: 0 done; 1 strawpot failed; 2 bad usage, config or missing trust;
3 work held back; 4 the agent or setup failed or timed out; 128+n on signal n."#;

pub(crate) const START: &str = r#"Examples:
  strawpot start                                     Work with your agent
  strawpot start --task "Fix it" --detach            Leave it to work alone
  strawpot start --task "Fix it" --interactive       Watch it work, and steer
  strawpot start --task "Fix it" --attempts 3        Best of three
  strawpot start --pr 12 --task "Add a test"         Work on a pull request
  strawpot start --role reviewer                     Review your edits
  strawpot start --role lead --task "Port it"        Let it delegate
  strawpot start --isolation docker -- make test     Run a command, contained
  strawpot start --task "Fix it" --merge-strategy squash --verify "cargo test""#;

pub(crate) const TEAM: &str = "Examples:
  strawpot team release --dry-run     See the plan
  strawpot team release               Run it, and wait for the summary";

pub(crate) const CREATE: &str = r#"Examples:
  cd "$(strawpot create --name spike)"     Work there yourself
  strawpot merge spike                     Land it when you are done"#;

pub(crate) const EXEC: &str = "Examples:
  strawpot exec spike -- cargo test        Run a command among the session's files
  strawpot exec spike --role reviewer      Have a second agent look at them";

pub(crate) const RESUME: &str = r#"Examples:
  strawpot resume fix --task "Add a test"    Go on with a new task
  strawpot resume fix --interactive          Talk to its agent
  strawpot resume fix --fix                  Mend a conflict, a failed check or a review"#;

pub(crate) const SEND: &str = r#"Examples:
  strawpot send api "Use the second option"     Answer its question
  strawpot send api - < review.txt              Send a file's text"#;

pub(crate) const WATCH: &str = "Keys:
  Up, Down     Select a session      Tab         Its log or its diff
  PgUp, PgDn   Scroll that           n           Start a new session
  r            Reply                 a, o        Attach; open a shell in it
  m, d         Merge; discard        f           Have its agent fix it
  s, c         Stop; clear           q           Quit";

pub(crate) const WAIT: &str = "Examples:
  strawpot wait api docs && git push     Push once both have ended well
  strawpot wait --any                    Until one ends or needs you";

pub(crate) const MERGE: &str = r#"Examples:
  strawpot merge api docs                        Land two, in order
  strawpot merge api --merge-strategy squash     Land one as a single commit
  strawpot merge api --merge-strategy pr         Open a pull request for it
  strawpot merge api --only src/parser           Land a part, and keep the rest
  strawpot merge --all                           Land all that are ready"#;

pub(crate) const DIFF: &str = "Examples:
  strawpot diff api --name-only     List the files that it has changed
  strawpot diff api -- src          Read its changes to one folder
  strawpot diff fix-1 fix-2         See how two attempts differ";

pub(crate) const UNDO: &str = "Examples:
  strawpot undo         Take back the most recent landing
  strawpot undo api     Take back an earlier one; `merge api` lands it again";

pub(crate) const PICK: &str = "Examples:
  strawpot compare fix     See the attempts side by side
  strawpot pick fix-2      Land the second";

pub(crate) const MCP: &str = r#"Examples:
  claude mcp add strawpot -- strawpot mcp          Give Claude Code the tools, in this project
  codex mcp add strawpot -- strawpot mcp           The same for Codex
  strawpot start --role lead --task "Port it"      An isolated agent that has them already"#;

pub(crate) const COMPLETIONS: &str = "Examples:
  source <(strawpot completions bash)     in ~/.bashrc
  source <(strawpot completions zsh)      in ~/.zshrc, after compinit
  strawpot completions fish | source      in ~/.config/fish/config.fish";
