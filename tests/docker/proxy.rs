//! A loopback port that leads to the engine, and can be cut.

use std::io;
use std::net::{Shutdown, TcpListener, TcpStream};
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex};

use super::fixture::SOCKET;

#[derive(Default)]
struct State {
    is_cut: bool,
    is_over: bool,
    open: Vec<TcpStream>,
}

pub(super) struct Proxy {
    port: u16,
    state: Arc<Mutex<State>>,
}

impl Proxy {
    pub(super) fn start() -> Self {
        let (listener, state) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::<Mutex<State>>::default());
        let proxy = Self { port: listener.local_addr().unwrap().port(), state: state.clone() };
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let mut state = state.lock().unwrap();
                if state.is_over {
                    return;
                }
                if !state.is_cut {
                    state.open.push(client.try_clone().unwrap());
                    std::thread::spawn(move || relay(&client));
                }
            }
        });
        proxy
    }

    pub(super) fn address(&self) -> String {
        format!("tcp://127.0.0.1:{}", self.port)
    }

    /// Ends the open connections, and with `stay_down` refuses new ones until the next call.
    pub(super) fn cut(&self, stay_down: bool) {
        let mut state = self.state.lock().unwrap();
        state.is_cut = stay_down;
        state.open.drain(..).for_each(|client| drop(client.shutdown(Shutdown::Both)));
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.state.lock().unwrap().is_over = true;
        self.cut(true);
        let _ = TcpStream::connect(("127.0.0.1", self.port));
    }
}

fn relay(client: &TcpStream) {
    let engine = UnixStream::connect(SOCKET).unwrap();
    client.set_nodelay(true).unwrap();
    let pass = |from: &mut dyn io::Read, to: &mut dyn io::Write| drop(io::copy(from, to));
    std::thread::scope(|scope| {
        scope.spawn(|| {
            pass(&mut &*client, &mut &engine);
            let _ = engine.shutdown(Shutdown::Write);
        });
        pass(&mut &engine, &mut &*client);
        let _ = client.shutdown(Shutdown::Both);
    });
}
