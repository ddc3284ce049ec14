//! A loopback port that leads to a server, counts what passes, and can be cut.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex};

#[derive(Clone, Copy)]
pub(crate) enum Way {
    ToServer,
    ToClient,
}

#[derive(Default)]
struct State {
    is_cut: bool,
    is_over: bool,
    open: Vec<TcpStream>,
    bytes: [usize; 2],
    /// For each way: the next connection to carry so many bytes is cut there.
    traps: [Option<usize>; 2],
}

pub(crate) struct Proxy {
    pub(crate) port: u16,
    state: Arc<Mutex<State>>,
}

impl Proxy {
    /// `server` is the path of a socket, or a host and a port.
    pub(crate) fn start(server: &str) -> Self {
        let (listener, state) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::<Mutex<State>>::default());
        let proxy = Self { port: listener.local_addr().unwrap().port(), state: state.clone() };
        let server = server.to_owned();
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let mut now = state.lock().unwrap();
                if now.is_over {
                    return;
                }
                if !now.is_cut {
                    now.open.push(client.try_clone().unwrap());
                    let (server, state) = (server.clone(), state.clone());
                    std::thread::spawn(move || relay(&client, &connect(&server), &state));
                }
            }
        });
        proxy
    }

    /// Ends the open connections, and with `stay_down` refuses new ones until the next call.
    pub(crate) fn cut(&self, stay_down: bool) {
        let mut state = self.state.lock().unwrap();
        state.is_cut = stay_down;
        state.open.drain(..).for_each(|client| drop(client.shutdown(Shutdown::Both)));
    }

    /// Cuts the next connection that carries so many `bytes` that way, just there.
    pub(crate) fn set_trap(&self, way: Way, bytes: usize) {
        self.state.lock().unwrap().traps[way as usize] = Some(bytes);
    }

    pub(crate) fn has_trapped(&self, way: Way) -> bool {
        self.state.lock().unwrap().traps[way as usize].is_none()
    }

    /// How many bytes have gone that way since the last call.
    pub(crate) fn take_count(&self, way: Way) -> usize {
        std::mem::take(&mut self.state.lock().unwrap().bytes[way as usize])
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.state.lock().unwrap().is_over = true;
        self.cut(true);
        let _ = TcpStream::connect(("127.0.0.1", self.port));
    }
}

/// Reading, writing and shutting down are the same calls for either kind of socket.
fn connect(server: &str) -> TcpStream {
    if server.starts_with('/') {
        return OwnedFd::from(UnixStream::connect(server).unwrap()).into();
    }
    TcpStream::connect(server).inspect(|stream| stream.set_nodelay(true).unwrap()).unwrap()
}

fn relay(client: &TcpStream, server: &TcpStream, state: &Mutex<State>) {
    client.set_nodelay(true).unwrap();
    let pass = |mut from: &TcpStream, mut to: &TcpStream, way: Way| {
        let (mut buffer, mut carried) = (vec![0; 1 << 16], 0);
        while let Ok(count @ 1..) = from.read(&mut buffer) {
            carried += count;
            let mut state = state.lock().unwrap();
            state.bytes[way as usize] += count;
            if state.traps[way as usize].take_if(|limit| carried >= *limit).is_some() {
                return [client, server].iter().for_each(|end| drop(end.shutdown(Shutdown::Both)));
            }
            drop(state);
            if to.write_all(&buffer[..count]).is_err() {
                return;
            }
        }
    };
    std::thread::scope(|scope| {
        scope.spawn(|| {
            pass(client, server, Way::ToServer);
            let _ = server.shutdown(Shutdown::Write);
        });
        pass(server, client, Way::ToClient);
        let _ = client.shutdown(Shutdown::Both);
    });
}
