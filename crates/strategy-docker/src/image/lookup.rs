//! Finding an image that the engine already has.

use serde::{Deserialize, Serialize};
use strawpot_orchestrator::StrategyResult;

use crate::engine::{Engine, found};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Image {
    pub(crate) name: String,
    pub(crate) id: String,
}

pub(crate) async fn look_up(engine: &Engine, name: &str) -> StrategyResult<Option<Image>> {
    let image = found(engine.api.inspect_image(name).await);
    let image = image.map_err(|error| engine.failed(&format!("look for the image {name}"), &error))?;
    Ok(image.and_then(|image| image.id).map(|id| Image { name: name.to_owned(), id }))
}
