//! The isolation strategies, the agents' presets and drivers, and the forges that the command offers.

use strawpot_orchestrator::{Builder, Orchestrator};

/// A builder with every strategy registered. The first strategy is the default.
pub(crate) fn builder() -> Builder {
    let builder = Orchestrator::builder()
        .strategy(strawpot_strategy_worktree::Worktree::default())
        .strategy(strawpot_strategy_overlay::Overlay::default())
        .strategy(strawpot_strategy_docker::Docker::default())
        .strategy(strawpot_strategy_kubernetes::Kubernetes::default())
        .strategy(strawpot_strategy_none::NoIsolation::default())
        .automatic(&["overlay", "worktree"])
        .drivers(strawpot_agents::drivers())
        .forges(strawpot_forges::forges())
        .defaults(include_str!("../../config/presets.toml"));
    let Ok(program) = std::env::current_exe() else { return builder };
    builder.network_helper(&program).tool_server([program.into(), "serve-lead".into()])
}
