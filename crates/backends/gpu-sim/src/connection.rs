//! The socket to one process's device.

use std::cell::RefCell;
use std::io::{self, BufReader, Read};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;
use std::rc::{Rc, Weak};

use serde::de::DeserializeOwned;
use wb_sim_device::debug::ids;
use wb_sim_device::debug::protocol::{self, Greeting, Request};
use wb_target::{TargetError, TargetResult};

/// What the connections of one debugger have in common.
#[derive(Default)]
pub struct Peers {
    /// Lives while any connection does, so ids start again from 1 once no process is attached.
    ids: Weak<OwnedFd>,
}

pub struct Connection {
    stream: RefCell<BufReader<UnixStream>>,
    notifications: UnixStream,
    ids: Rc<OwnedFd>,
}

/// Anyone can take a socket's name, so see who has.
pub fn check_owner(stream: &UnixStream, pid: u32) -> TargetResult<()> {
    let owner = rustix::net::sockopt::socket_peercred(stream).map_err(io::Error::from)?.uid;
    if owner != rustix::process::geteuid()
        && owner.as_raw() != std::fs::metadata(format!("/proc/{pid}"))?.uid()
    {
        return Err(TargetError::Failed(
            "The simulated GPU of this process belongs to another user.".into(),
        ));
    }
    Ok(())
}

/// A device's socket is in its program's network namespace, and is named for the id that the
/// program has in its own container.
fn connect(pid: u32) -> TargetResult<Option<UnixStream>> {
    let status = std::fs::read(format!("/proc/{pid}/status")).unwrap_or_default();
    let status = String::from_utf8_lossy(&status);
    let ids = status.lines().find_map(|line| line.strip_prefix("NSpid:"));
    let own_id = ids.and_then(|ids| ids.split_whitespace().last()?.parse().ok()).unwrap_or(pid);
    let address = match std::fs::metadata(format!("/proc/{pid}/ns/pid")) {
        Ok(container) => protocol::socket_address_in(container.ino(), own_id)?,
        Err(_) => protocol::socket_address(pid)?,
    };
    let theirs = format!("/proc/{pid}/ns/net");
    let [ours, other] =
        ["/proc/thread-self/ns/net", &theirs].map(|link| std::fs::read_link(link).ok());
    if other.is_none() || other == ours {
        return Ok(UnixStream::connect_addr(&address).ok());
    }
    let namespace = std::fs::File::open(theirs)?;
    // Only the thread that enters a namespace is in it.
    let entered = std::thread::spawn(move || {
        let network = Some(rustix::thread::LinkNameSpaceType::Network);
        rustix::thread::move_into_link_name_space(namespace.as_fd(), network).ok()?;
        Some(UnixStream::connect_addr(&address).ok())
    });
    entered.join().ok().flatten().ok_or_else(|| {
        TargetError::Failed(
            "The simulated GPU is in another network namespace; debug it from there, or as root."
                .into(),
        )
    })
}

impl Connection {
    /// `None` if the process has no device.
    pub fn open(pid: u32, peers: &mut Peers) -> TargetResult<Option<(Self, Greeting)>> {
        let Some(stream) = connect(pid)? else { return Ok(None) };
        check_owner(&stream, pid)?;
        let ids = peers.ids.upgrade().map_or_else(|| ids::create_file().map(Rc::new), Ok)?;
        peers.ids = Rc::downgrade(&ids);
        let (notifications, theirs) = UnixStream::pair()?;
        notifications.set_nonblocking(true)?;
        if protocol::send_descriptors(&stream, [theirs.as_fd(), ids.as_fd()]).is_err() {
            return Ok(None);
        }
        let connection = Self { stream: RefCell::new(BufReader::new(stream)), notifications, ids };
        let greeting = connection.ask(&Request::Attach { version: protocol::VERSION })?;
        Ok(greeting.map(|greeting| (connection, greeting)))
    }

    /// Whether this debugger is attached to another process's device too.
    pub fn has_peers(&self) -> bool {
        Rc::strong_count(&self.ids) > 1
    }

    /// `None` once the device has gone, as it does when its process exits.
    pub fn ask<T: DeserializeOwned>(&self, request: &Request) -> TargetResult<Option<T>> {
        let stream = &mut *self.stream.borrow_mut();
        let answer = protocol::send(&mut NoSignal(stream.get_ref()), request)
            .and_then(|()| protocol::receive(stream));
        answer.ok().transpose()
    }

    pub fn notifier(&self) -> BorrowedFd<'_> {
        self.notifications.as_fd()
    }

    /// Whether there are events, or the device has gone.
    pub fn take_notification(&self) -> bool {
        !(&self.notifications)
            .read(&mut [0; 64])
            .is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock)
    }
}

/// Writes without raising SIGPIPE, whatever the front end has made of that signal.
pub struct NoSignal<'a>(pub &'a UnixStream);

impl io::Write for NoSignal<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        Ok(rustix::net::send(self.0, bytes, rustix::net::SendFlags::NOSIGNAL)?)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
