//! Long answers, through the pager that git would use.

use std::io::{self, stdout};
use std::process::Stdio;

use anstream::adapter::strip_str;
use anstream::{AutoStream, ColorChoice};
use strawpot_git::{Repository, programs};
use tokio::io::AsyncWriteExt;
use tokio::process::Command;
use tokio::signal::unix::{SignalKind, signal};

use super::print::answer;
use crate::text::printable;

/// As git sets them: keep the colours, and do not page what fits on one screen.
const DEFAULTS: [(&str, &str); 2] = [("LESS", "FRX"), ("LV", "-c")];
/// What a shell exits with if it cannot find the program.
const NOT_FOUND: i32 = 127;

/// Shows styled lines on stdout, which is a terminal.
pub(crate) async fn show(repository: Repository, text: String) -> io::Result<()> {
    let chosen = tokio::task::spawn_blocking(move || programs::pager(&repository)).await?;
    let Some(pager) = chosen.map_err(io::Error::other)? else {
        answer(&text);
        return Ok(());
    };
    // Ctrl-C is the pager's to deal with, and the shell must not get the terminal back before it ends.
    let _interrupts = signal(SignalKind::interrupt())?;
    let unset = DEFAULTS.into_iter().filter(|(name, _)| std::env::var_os(name).is_none());
    let mut child = Command::new("sh").arg("-c").arg(pager).envs(unset).stdin(Stdio::piped()).spawn()?;
    let has_colour = AutoStream::choice(&stdout()) != ColorChoice::Never;
    let shown = printable(&if has_colour { text.clone() } else { strip_str(&text).to_string() }) + "\n";
    if let Some(mut input) = child.stdin.take() {
        // The user may quit before the end.
        let _ = input.write_all(shown.as_bytes()).await;
    }
    if child.wait().await?.code() == Some(NOT_FOUND) {
        answer(&text);
    }
    Ok(())
}
