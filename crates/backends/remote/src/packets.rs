//! The connection to a stub, and the framing of its packets.

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use std::fs::File;
use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::{Duration, Instant};

const LONGEST_PACKET: usize = 1 << 20;
/// A stub that has only just been started may not be listening yet.
const CONNECT_PATIENCE: Duration = Duration::from_secs(15);

pub struct Packets {
    socket: File,
    unread: Vec<u8>,
    pub acknowledges: bool,
}

fn malformed(what: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, what)
}

fn checksum(bytes: &[u8]) -> String {
    format!("{:02x}", bytes.iter().fold(0u8, |sum, &byte| sum.wrapping_add(byte)))
}

/// Undoes the encoding of runs, and then the escapes.
fn decode(encoded: &[u8]) -> io::Result<Vec<u8>> {
    let mut expanded = Vec::new();
    let mut bytes = encoded.iter().copied();
    while let Some(byte) = bytes.next() {
        if byte != b'*' {
            expanded.push(byte);
            continue;
        }
        let count = bytes.next().and_then(|count| count.checked_sub(29));
        let (count, &last) = count.zip(expanded.last()).ok_or_else(|| malformed("a bad run"))?;
        expanded.extend(std::iter::repeat_n(last, count.into()));
        if expanded.len() > LONGEST_PACKET {
            return Err(malformed("a packet of over 1 MiB"));
        }
    }
    let mut bytes = expanded.into_iter();
    let next = || {
        bytes
            .next()
            .and_then(|byte| if byte == b'}' { Some(bytes.next()? ^ 0x20) } else { Some(byte) })
    };
    Ok(std::iter::from_fn(next).collect())
}

fn through_command(line: &str) -> io::Result<OwnedFd> {
    let (ours, theirs) = UnixStream::pair()?;
    let mut command = Command::new("/bin/sh");
    // Ctrl-C is not for it. It ends when its input closes, and the local back end reaps it.
    command.arg("-c").arg(wb_sys::text::to_os(line)).process_group(0);
    // Given our terminal as its standard error, gdbserver would hand that to its program.
    let (mut printed, printer) = io::pipe()?;
    command.stdin(OwnedFd::from(theirs.try_clone()?)).stdout(OwnedFd::from(theirs));
    command.stderr(printer).spawn()?;
    std::thread::spawn(move || {
        let mut buffer = [0; 4096];
        // `io::copy` would keep our own standard error locked.
        while let Ok(count @ 1..) = printed.read(&mut buffer) {
            _ = io::stderr().write_all(&buffer[..count]);
        }
    });
    Ok(ours.into())
}

fn over_tcp(address: &str) -> io::Result<OwnedFd> {
    let address = address.strip_prefix("tcp:").unwrap_or(address);
    let address =
        if address.starts_with(':') { format!("localhost{address}") } else { address.into() };
    let start = Instant::now();
    loop {
        match TcpStream::connect(&address) {
            Err(error)
                if error.kind() == io::ErrorKind::ConnectionRefused
                    && start.elapsed() < CONNECT_PATIENCE =>
            {
                std::thread::sleep(Duration::from_millis(100))
            }
            outcome => {
                let socket = outcome?;
                socket.set_nodelay(true)?;
                return Ok(socket.into());
            }
        }
    }
}

impl Packets {
    /// `address` is `HOST:PORT`, a Unix socket's path, or `| COMMAND`.
    pub fn open(address: &str) -> io::Result<Self> {
        let socket = match address.strip_prefix('|') {
            Some(command) => through_command(command)?,
            None if address.contains(':') && !address.contains('/') => over_tcp(address)?,
            None => UnixStream::connect(wb_sys::text::to_path(address))?.into(),
        };
        let mut socket = File::from(socket);
        socket.write_all(b"+")?;
        Ok(Self { socket, unread: Vec::new(), acknowledges: true })
    }

    /// Our requests are all plain text, which needs no escapes.
    pub fn send(&mut self, request: &str) -> io::Result<()> {
        self.socket.write_all(format!("${request}#{}", checksum(request.as_bytes())).as_bytes())
    }

    pub fn interrupt(&mut self) -> io::Result<()> {
        self.socket.write_all(&[3])
    }

    pub fn close(&self) {
        _ = rustix::net::shutdown(&self.socket, rustix::net::Shutdown::Both);
    }

    fn take_packet(&mut self) -> io::Result<Option<Vec<u8>>> {
        // Acknowledgements come between packets.
        let start = self.unread.iter().position(|&byte| byte == b'$').unwrap_or(self.unread.len());
        self.unread.drain(..start);
        let end = self.unread.iter().position(|&byte| byte == b'#');
        let Some(end) = end.filter(|end| end + 3 <= self.unread.len()) else {
            if self.unread.len() > LONGEST_PACKET {
                return Err(malformed("a packet of over 1 MiB"));
            }
            return Ok(None);
        };
        let packet: Vec<u8> = self.unread.drain(..end + 3).collect();
        if self.acknowledges {
            if !packet[end + 1..].eq_ignore_ascii_case(checksum(&packet[1..end]).as_bytes()) {
                return Err(malformed("a packet with a wrong checksum"));
            }
            // A stub may close the connection as soon as it has sent its last packet.
            _ = self.socket.write_all(b"+");
        }
        decode(&packet[1..end]).map(Some)
    }

    /// `None` if none has come in time.
    pub fn receive(&mut self, patience: Duration) -> io::Result<Option<Vec<u8>>> {
        let deadline = Instant::now() + patience;
        loop {
            if let Some(packet) = self.take_packet()? {
                return Ok(Some(packet));
            }
            let left = Timespec::try_from(deadline.saturating_duration_since(Instant::now())).ok();
            let mut watched = [PollFd::new(&self.socket, PollFlags::IN)];
            if rustix::io::retry_on_intr(|| poll(&mut watched, left.as_ref()))? == 0 {
                return Ok(None);
            }
            let mut buffer = [0; 16384];
            match self.socket.read(&mut buffer)? {
                0 => return Err(io::ErrorKind::UnexpectedEof.into()),
                count => self.unread.extend(&buffer[..count]),
            }
        }
    }
}

impl AsFd for Packets {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn runs_and_escapes_are_undone_and_bad_ones_refused() {
        assert_eq!(decode(b"0* 1}]}\x03").unwrap(), b"00001}#");
        for bad in [&b"* "[..], b"0*", b"0*\x01", &[b"0", &b"*~".repeat(20_000)[..]].concat()] {
            assert!(decode(bad).is_err());
        }
    }
}
