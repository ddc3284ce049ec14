//! What a gateway and its relay say to each other.
//!
//! The gateway asks with a port, in two bytes. The relay answers with one byte, and perhaps a socket. Its first
//! answer is unasked, and brings the socket that listens on the proxy's port.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};

use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage,
    SendFlags, recvmsg, sendmsg,
};

/// Asks whether any other process runs in the sandbox. Any other port asks for a connection to it.
pub(crate) const IS_BUSY: u16 = 0;

pub(crate) struct Answer {
    pub(crate) is_yes: bool,
    pub(crate) socket: Option<OwnedFd>,
}

impl Answer {
    pub(crate) fn with(socket: Option<impl Into<OwnedFd>>) -> Self {
        Self { is_yes: socket.is_some(), socket: socket.map(Into::into) }
    }

    pub(crate) fn send(self, link: impl AsFd) -> io::Result<()> {
        let sockets = Vec::from_iter(self.socket.as_ref().map(AsFd::as_fd));
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut control = SendAncillaryBuffer::new(&mut space);
        if !sockets.is_empty() {
            control.push(SendAncillaryMessage::ScmRights(&sockets));
        }
        sendmsg(link, &[IoSlice::new(&[self.is_yes.into()])], &mut control, SendFlags::empty())?;
        Ok(())
    }

    pub(crate) fn receive(link: impl AsFd) -> io::Result<Self> {
        let (mut byte, mut space) = ([0], [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))]);
        let mut control = RecvAncillaryBuffer::new(&mut space);
        if recvmsg(link, &mut [IoSliceMut::new(&mut byte)], &mut control, RecvFlags::empty())?.bytes == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        let socket = control.drain().find_map(|message| match message {
            RecvAncillaryMessage::ScmRights(mut sockets) => sockets.next(),
            _ => None,
        });
        Ok(Self { is_yes: byte != [0], socket })
    }
}
