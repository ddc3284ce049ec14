//! `man`: the manual pages, generated from the command line's definition.

use std::path::PathBuf;

use crate::args;
use crate::failure::Outcome;
use crate::outcome::Code;

pub(super) async fn write(folder: PathBuf) -> Outcome {
    let generate = move || {
        std::fs::create_dir_all(&folder)?;
        clap_mangen::generate_to(args::public(), &folder)
    };
    tokio::task::spawn_blocking(generate).await.map_err(std::io::Error::other)??;
    Ok(Code::Done)
}
