# An image with Claude Code in it. Copy it to .strawpot/Dockerfile, add your project's tools, and set:
#
#     isolation = "docker"
#     agent = "claude"
#
#     [docker]
#     dockerfile = ".strawpot/Dockerfile"
#
#     [network]
#     access = "allowlist"
#
# Export ANTHROPIC_API_KEY or CLAUDE_CODE_OAUTH_TOKEN; the agent gets a stand-in for it. Never put a key here.
FROM node:22-bookworm-slim

RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates curl git less procps ripgrep \
    && rm -rf /var/lib/apt/lists/*

# The image is built again only when this file changes, so pin a version here to upgrade.
ARG CLAUDE_CODE_VERSION=latest
RUN npm install --global "@anthropic-ai/claude-code@${CLAUDE_CODE_VERSION}" && npm cache clean --force

# Sessions run under your own uid with a HOME of their own, so tools belong outside /root and /home.
ENV LANG=C.UTF-8 DISABLE_AUTOUPDATER=1
