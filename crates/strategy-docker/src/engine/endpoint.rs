//! Finding the engine that the user's `docker` command would talk to.

use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use strawpot_orchestrator::{StrategyResult, read_json_settings};

use crate::error::unavailable;

const SYSTEM_SOCKET: &str = "/var/run/docker.sock";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Address {
    Unix(#[serde(with = "strawpot_fs::raw")] PathBuf),
    Tcp {
        host: String,
        port: Option<u16>,
    },
    Ssh {
        /// `host` or `user@host`.
        destination: String,
        port: Option<u16>,
        /// The engine's socket over there, if it is not the usual one.
        socket: Option<String>,
    },
}

/// Splits `host`, `host:22` or `[::1]:22`. What it returns is never taken for an option of ssh.
fn host_and_port(text: &str) -> Option<(String, Option<u16>)> {
    let (host, port) = match text.rsplit_once(':').filter(|_| !text.ends_with(']')) {
        Some((host, port)) => (host, Some(port.parse().ok()?)),
        None => (text, None),
    };
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "._-@[]:".contains(c);
    let has_password = host.split_once('@').is_some_and(|(user, _)| user.contains(':'));
    let is_valid = !host.is_empty() && !host.starts_with('-') && host.chars().all(is_plain) && !has_password;
    is_valid.then(|| (host.replace(['[', ']'], ""), port))
}

impl FromStr for Address {
    type Err = String;

    /// The error does not quote the text, which may hold a password.
    fn from_str(text: &str) -> Result<Self, String> {
        let (scheme, rest) = text.trim().split_once("://").unwrap_or(("tcp", text.trim()));
        let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        let path = Some(path.to_owned()).filter(|path| path.len() > 1);
        let address = match scheme {
            "unix" if rest.starts_with('/') => Some(Self::Unix(rest.into())),
            "tcp" if path.is_none() && !authority.contains('@') => {
                host_and_port(authority).map(|(host, port)| Self::Tcp { host, port })
            }
            "ssh" => host_and_port(authority).map(|(destination, port)| Self::Ssh {
                destination,
                port,
                socket: path,
            }),
            _ => None,
        };
        address.ok_or_else(|| "must be like unix:///PATH, tcp://HOST:PORT or ssh://USER@HOST".to_owned())
    }
}

/// An engine, and how to reach it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Endpoint {
    pub(crate) address: Address,
    pub(crate) tls: Option<Certificates>,
}

/// The folder with `ca.pem`, `cert.pem` and `key.pem`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Certificates(#[serde(with = "strawpot_fs::raw")] pub(crate) PathBuf);

fn variable(name: &str) -> Option<std::ffi::OsString> {
    std::env::var_os(name).filter(|value| !value.is_empty())
}

/// Where the `docker` command keeps its settings.
pub(crate) fn config_folder() -> Option<PathBuf> {
    let folder = variable("DOCKER_CONFIG").map(PathBuf::from);
    std::path::absolute(folder.or_else(|| Some(Path::new(&variable("HOME")?).join(".docker")))?).ok()
}

impl Endpoint {
    /// `configured`, else `DOCKER_HOST`, else the current context, else the first of the usual sockets. This blocks.
    pub(crate) fn find(configured: Option<Address>) -> StrategyResult<Self> {
        let address = match (configured, variable("DOCKER_HOST")) {
            (None, Some(host)) => Some(host.to_string_lossy().parse().map_err(|expected| {
                unavailable(format!("DOCKER_HOST {expected}"), "Correct it, or unset it.")
            })?),
            (configured, _) => configured,
        };
        if let Some(address) = address {
            let wants_tls =
                ["DOCKER_TLS_VERIFY", "DOCKER_TLS"].into_iter().any(|name| variable(name).is_some());
            let folder = variable("DOCKER_CERT_PATH").and_then(|folder| std::path::absolute(folder).ok());
            let tls = wants_tls.then(|| Certificates(folder.or_else(config_folder).unwrap_or_default()));
            return Ok(Self::new(address, tls));
        }
        match Self::of_current_context()? {
            Some(endpoint) => Ok(endpoint),
            None => Ok(Self::new(Address::Unix(usual_socket()), None)),
        }
    }

    fn new(address: Address, tls: Option<Certificates>) -> Self {
        Self { tls: tls.filter(|_| matches!(address, Address::Tcp { .. })), address }
    }

    fn of_current_context() -> StrategyResult<Option<Self>> {
        let Some(folder) = config_folder() else { return Ok(None) };
        let name = match variable("DOCKER_CONTEXT") {
            Some(name) => Some(name.to_string_lossy().into_owned()),
            None => read_json_settings(&folder.join("config.json"))?
                .and_then(|config| Some(config["currentContext"].as_str()?.to_owned())),
        };
        let Some(name) = name.filter(|name| !name.is_empty() && name != "default") else { return Ok(None) };
        let refuse = |why: &str| {
            unavailable(
                format!("The Docker context {name:?} {why}"),
                "`docker context ls` lists the contexts.",
            )
        };
        let id = hex::encode(Sha256::digest(&name));
        let meta = read_json_settings(&folder.join("contexts/meta").join(&id).join("meta.json"))?;
        let meta = meta.ok_or_else(|| refuse("does not exist"))?;
        let docker = &meta["Endpoints"]["docker"];
        if docker["SkipTLSVerify"] == true {
            return Err(refuse(
                "skips TLS verification, and strawpot sends no code or keys to an unverified host",
            ));
        }
        let address = docker["Host"].as_str().unwrap_or_default().parse();
        let address = address.map_err(|expected| refuse(&format!("has a host that {expected}")))?;
        let certificates = folder.join("contexts/tls").join(&id).join("docker");
        Ok(Some(Self::new(address, certificates.is_dir().then_some(Certificates(certificates)))))
    }

    /// Even a port on loopback may be a tunnel to another machine.
    pub(crate) fn is_remote(&self) -> bool {
        !matches!(self.address, Address::Unix(_))
    }

    pub(crate) fn is_in_the_clear(&self) -> bool {
        let is_loopback = |host: &str| {
            host == "localhost" || host.parse::<std::net::IpAddr>().is_ok_and(|ip| ip.is_loopback())
        };
        self.tls.is_none() && matches!(&self.address, Address::Tcp { host, .. } if !is_loopback(host))
    }

    pub(super) fn tcp_port(&self, written: Option<u16>) -> u16 {
        written.unwrap_or(if self.tls.is_some() { 2376 } else { 2375 })
    }
}

/// Docker's, rootless Docker's, Docker Desktop's, and then Podman's.
fn usual_socket() -> PathBuf {
    let below = |name, socket| variable(name).map(|folder| Path::new(&folder).join(socket));
    let sockets = [
        Some(SYSTEM_SOCKET.into()),
        below("XDG_RUNTIME_DIR", "docker.sock"),
        below("HOME", ".docker/run/docker.sock"),
        below("XDG_RUNTIME_DIR", "podman/podman.sock"),
        Some("/run/podman/podman.sock".into()),
    ];
    let present: Vec<PathBuf> = sockets.into_iter().flatten().filter(|socket| socket.exists()).collect();
    let is_open_to_us = |socket: &&PathBuf| rustix::fs::access(*socket, rustix::fs::Access::WRITE_OK).is_ok();
    present.iter().find(is_open_to_us).or(present.first()).cloned().unwrap_or_else(|| SYSTEM_SOCKET.into())
}

/// As `docker --host` takes it.
impl fmt::Display for Endpoint {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let bracketed = |host: &str| if host.contains(':') { format!("[{host}]") } else { host.to_owned() };
        match &self.address {
            Address::Unix(socket) => write!(formatter, "unix://{}", socket.display()),
            Address::Tcp { host, port } => {
                write!(formatter, "tcp://{}:{}", bracketed(host), self.tcp_port(*port))
            }
            Address::Ssh { destination, port, socket } => {
                let (user, host) = destination.split_at(destination.rfind('@').map_or(0, |at| at + 1));
                let port = port.map(|port| format!(":{port}")).unwrap_or_default();
                write!(
                    formatter,
                    "ssh://{user}{}{port}{}",
                    bracketed(host),
                    socket.as_deref().unwrap_or_default()
                )
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_are_read_as_docker_reads_them() {
        let shown = |text: &str| text.parse().map(|address| Endpoint::new(address, None).to_string());
        for text in
            ["unix:///run/a b.sock", "tcp://[::1]:2376", "ssh://me@[::1]:22/run/docker.sock", "ssh://box"]
        {
            assert_eq!(shown(text).as_deref(), Ok(text));
        }
        assert_eq!(shown("box").as_deref(), Ok("tcp://box:2375"));
        for text in
            ["ssh://-oProxyCommand=x", "ssh://me:secret@box:22", "npipe:////./pipe/x", "/run/docker.sock", ""]
        {
            assert!(shown(text).is_err(), "{text}");
        }
    }
}
