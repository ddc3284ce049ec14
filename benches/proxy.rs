//! A large download through the proxy, against the same with an open network.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener};
use std::path::Path;
use std::sync::Arc;

use tokio_rustls::rustls::crypto::ring;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::{ServerConfig, ServerConnection, StreamOwned};

use crate::contenders::Strawpot;
use crate::inputs::Project;
use crate::measure::{alternate, rounds, timed};
use crate::report::Report;

const LARGE: usize = 2048;
const SMALL: usize = 64;
const MAKE_CERTIFICATE: &str = "cd; openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes \
    -keyout key.pem -out cert.pem -subj /CN=bench -addext subjectAltName=IP:127.0.0.1";

/// Answers `/N` with that many mebibytes from memory, so that the server is no bottleneck to hide behind.
fn answer(mut client: impl Read + Write) -> io::Result<()> {
    let lines = BufReader::new(&mut client).lines().map_while(Result::ok);
    let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    let size = head.first().and_then(|line| line.split([' ', '/']).nth(2)?.parse().ok()).unwrap_or(0_usize);
    write!(client, "HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n", size << 20)?;
    let mebibyte = vec![b'x'; 1 << 20];
    (0..size).try_for_each(|_| client.write_all(&mebibyte))?;
    client.flush()
}

fn serve(tls: Option<Arc<ServerConfig>>) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").expect("loopback has a free port");
    let address = listener.local_addr().expect("it is bound");
    std::thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let secured = tls.clone().map(|tls| ServerConnection::new(tls).expect("its config is whole"));
            // A failure shows in the client.
            let _ = match secured {
                Some(connection) => answer(StreamOwned::new(connection, client)),
                None => answer(client),
            };
        }
    });
    address
}

fn tls_config(project: &Project) -> Result<Arc<ServerConfig>, Box<dyn std::error::Error>> {
    project.run(MAKE_CERTIFICATE);
    let certificate = CertificateDer::from_pem_file(project.scratch.join("cert.pem"))?;
    let key = PrivateKeyDer::from_pem_file(project.scratch.join("key.pem"))?;
    #[allow(deprecated, reason = "the proxy is built with ring")]
    let config = ServerConfig::builder_with_provider(Arc::new(ring::default_provider()));
    let config = config.with_safe_default_protocol_versions()?.with_no_client_auth();
    Ok(Arc::new(config.with_single_cert(vec![certificate], key)?))
}

pub(crate) fn download(folder: &Path, report: &mut Report) {
    let project = Project::own_sources(folder);
    let (server, secure) =
        (serve(None), serve(Some(tls_config(&project).expect("openssl has made its files"))));
    let open = Strawpot::new(&project, "open", "", "");
    let closed =
        Strawpot::new(&project, "closed", &format!("--allow-host {server} --allow-host {secure}"), "");
    if !report.can_run("an allow-list", closed.works()) {
        return;
    }
    let fetch = |flags: &str, size: usize| format!("curl --silent --fail {flags} http://{server}/{size}");
    let https = format!("curl --silent --fail --cacert ~/cert.pem https://{secure}/{LARGE}");
    for (what, script, goal) in [
        ("2 GiB by HTTPS, thrown away", https, Some(0.7)),
        ("2 GiB by plain HTTP, into a file", fetch("--output ~/download", LARGE), Some(0.7)),
        ("2 GiB by plain HTTP, thrown away", fetch("", LARGE), None),
        ("The same through a tunnel", fetch("--proxytunnel", LARGE), None),
    ] {
        let samples = alternate(rounds(5), &[&|| closed.inside(&script), &|| open.inside(&script)]);
        report.speed(what, &samples[0], &samples[1], goal);
    }

    project.run("rm ~/download");

    for (size, what) in [(SMALL, "64 MiB"), (LARGE, "2 GiB")] {
        // The client is the slower side, so a proxy that did not wait for it would fill up.
        let both = ["--proxytunnel", ""].map(|flags| format!("{} | cksum", fetch(flags, size))).join("; ");
        let peak = project.run(&format!(
            r#"export STRAWPOT_HOME=~/closed; strawpot create --name s --allow-host {server} > /dev/null
            strawpot exec s -- sh -ec '{both}; sleep 60 > /dev/null 2>&1 &' > /dev/null
            awk '/^VmHWM/ {{ print $2 }}' /proc/$(pgrep -f "__network [g]ateway .*$STRAWPOT_HOME/")/status
            strawpot discard s"#
        ));
        let kibibytes: f64 = peak.trim().parse().expect("one gateway runs");
        report.memory(&format!("the gateway, after {what} of each kind"), kibibytes * 1024.0 / 1e6, 30);
    }

    let nothing = |strawpot: &Strawpot<'_>| timed(strawpot.shell(&strawpot.start("true")));
    let samples = alternate(rounds(21), &[&|| nothing(&closed), &|| nothing(&open)]);
    report.whole(
        "A session that does nothing, under an allow-list against an open network",
        &samples[0],
        &samples[1],
        None,
    );
}
