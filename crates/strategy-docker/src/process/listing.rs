//! Naming the processes in a container, for people.

use std::ffi::OsStr;

use strawpot_network::RELAY_NAME;

use crate::container::Container;
use crate::container::exec::Exec;

/// The engine's init and the keeper.
const ALWAYS_THERE: usize = 2;
/// Prints the `stat` line of every other process. It uses only what any sh has built in.
const PRINT_TABLE: &str = r#"for file in /proc/[0-9]*/stat; do
    [ "$file" != /proc/$$/stat ] && read -r line < "$file" && echo "$line"; done 2> /dev/null; :"#;

/// The session's processes, with the ids that they have in the container. Empty if it cannot be asked.
pub(crate) async fn list(container: &Container) -> Vec<String> {
    // The engine counts several times faster than it starts a command, and most sessions leave nothing.
    let counted = container.engine.api.top_processes(&container.name, None).await;
    if !counted.is_ok_and(|top| top.processes.is_some_and(|rows| rows.len() > ALWAYS_THERE)) {
        return Vec::new();
    }
    let (table, _) =
        Exec::run(container, &["/bin/sh", "-c", PRINT_TABLE].map(OsStr::new)).await.unwrap_or_default();
    table.lines().filter_map(describe).collect()
}

/// `None` for a zombie, for the relay, and for the keeper, which is in the Unix session of the container's init.
fn describe(stat: &str) -> Option<String> {
    let (pid, rest) = stat.split_once(" (")?;
    let (name, rest) = rest.rsplit_once(") ")?;
    let [state, _parent, _group, session, ..] = rest.split(' ').collect::<Vec<_>>()[..] else { return None };
    (state != "Z" && session != "1" && name != RELAY_NAME).then(|| format!("{name} (pid {pid})"))
}
