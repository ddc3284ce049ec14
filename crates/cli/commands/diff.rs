//! `strawpot diff`.

use std::io::{IsTerminal, stdout};
use std::os::unix::ffi::OsStrExt;

use strawpot_orchestrator::{DiffOptions, Error, Orchestrator};

use crate::args::DiffArgs;
use crate::failure::{Failure, Outcome};
use crate::outcome::Code;
use crate::text;
use crate::ui::{self, Ui, diff, pager};

pub(super) async fn diff(strawpot: &Orchestrator, ui: &Ui, args: DiffArgs) -> Outcome {
    let mut options = DiffOptions::default();
    options.paths = args.paths;
    let mut session = strawpot.session(&args.id).await?;
    if let Some(other) = &args.other {
        options.from = Some(session.handle().to_owned());
        session =
            strawpot.session(other).await.map_err(|error| with_hint_at_paths(error, &args.id, other))?;
    }
    let (name, is_list) = (session.handle(), args.stat || args.name_only);
    let changes =
        if is_list || ui.json { strawpot.diffstat_with(name, options.clone()).await? } else { Vec::new() };
    let patch = if is_list { None } else { Some(strawpot.patch_with(name, options).await?) };
    if ui.json {
        ui::print_json(&diff::to_json(&session.id, &changes, patch.as_deref()));
        return Ok(Code::Done);
    }
    let is_for_person = stdout().is_terminal();
    let shown = match &patch {
        Some(patch) if is_for_person => diff::patch(patch),
        None if args.stat && !changes.is_empty() => diff::stat(&changes),
        None if is_for_person => changes.iter().map(|it| text::path(&it.path)).collect::<Vec<_>>().join("\n"),
        // A script gets the bytes as they are.
        _ => {
            let names =
                || changes.iter().flat_map(|it| [it.path.as_os_str().as_bytes(), b"\n"].concat()).collect();
            ui::print_bytes(&patch.unwrap_or_else(names));
            return Ok(Code::Done);
        }
    };
    match strawpot.project().repository().filter(|_| is_for_person && !args.no_pager) {
        _ if shown.is_empty() => {}
        Some(repository) => pager::show(repository.clone(), shown).await?,
        None => ui::answer(&shown),
    }
    Ok(Code::Done)
}

fn with_hint_at_paths(error: Error, id: &str, word: &str) -> Failure {
    let is_no_session = matches!(error, Error::UnknownSession { .. });
    let failure = Failure::from(error);
    let hint = is_no_session.then(|| format!("A path goes after `--`: strawpot diff {id} -- {word}"));
    let hint =
        [failure.hint.clone(), hint].into_iter().flatten().reduce(|one, other| format!("{one} {other}"));
    Failure { hint, ..failure }
}
