//! One authenticated, encrypted connection, by the Noise protocol with the job's secret as its
//! pre-shared key.
//!
//! On the wire each record follows its length, in two bytes. After the handshake, an empty record
//! is a heartbeat, and any other holds a part of a message and then a byte that says whether more
//! follows.

use crate::protocol::Identity;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use serde::Serialize;
use serde::de::DeserializeOwned;
use snow::StatelessTransportState;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

const NOISE: &str = "Noise_NNpsk0_25519_ChaChaPoly_BLAKE2s";
const TAG_SIZE: usize = 16;
const LONGEST_RECORD: usize = u16::MAX as usize;
/// Nothing longer is read from a peer that has not shown that it has the secret.
const LONGEST_GREETING: usize = 512;
pub const LONGEST_MESSAGE: usize = 16 << 20;
const HEARTBEAT: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub struct Secret([u8; 32]);

impl Secret {
    /// Open MPI passes a variable on to other nodes only if its name starts so.
    pub const VARIABLE: &str = "OMPI_WAVEBREAK_SECRET";

    pub fn new() -> io::Result<Self> {
        let mut bytes = [0; 32];
        getrandom::fill(&mut bytes).map_err(|error| io::Error::other(error.to_string()))?;
        Ok(Self(bytes))
    }

    pub fn to_text(&self) -> String {
        hex::encode(self.0)
    }

    /// From the environment, or else from the first line of standard input.
    pub fn receive() -> io::Result<Self> {
        let mut text = std::env::var(Self::VARIABLE).unwrap_or_default().into_bytes();
        if text.is_empty() {
            // Unbuffered, as a link may follow.
            let input = File::from(rustix::io::dup(io::stdin())?);
            input.take(65).read_to_end(&mut text)?;
        }
        let mut bytes = [0; 32];
        hex::decode_to_slice(text.trim_ascii(), &mut bytes).map_err(|_| {
            io::Error::other(format!("the launcher did not pass on ${}", Self::VARIABLE))
        })?;
        Ok(Self(bytes))
    }
}

/// The two directions of a connection that has not been secured yet.
pub struct Wire {
    pub input: File,
    pub output: File,
}

impl Wire {
    pub fn of_socket(socket: impl Into<OwnedFd>) -> io::Result<Self> {
        let input = File::from(socket.into());
        // Only TCP has the option.
        _ = rustix::net::sockopt::set_tcp_nodelay(&input, true);
        Ok(Self { output: input.try_clone()?, input })
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Side {
    Caller,
    Listener,
}

fn invalid(what: impl ToString) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, what.to_string())
}

fn write_record(mut output: &File, record: &[u8]) -> io::Result<()> {
    output.write_all(&[&(record.len() as u16).to_be_bytes(), record].concat())
}

struct Records {
    input: File,
    unread: Vec<u8>,
}

impl Records {
    /// `None` if the deadline passes first.
    fn next(&mut self, longest: usize, deadline: Option<Instant>) -> io::Result<Option<Vec<u8>>> {
        loop {
            if let Some((length, rest)) = self.unread.split_first_chunk() {
                let length = usize::from(u16::from_be_bytes(*length));
                if length > longest {
                    return Err(invalid("a record is too long"));
                }
                if rest.len() >= length {
                    return Ok(Some(self.unread.drain(..2 + length).skip(2).collect()));
                }
            }
            let left = deadline.map(|at| at.saturating_duration_since(Instant::now()));
            let left = left.and_then(|left| Timespec::try_from(left).ok());
            let mut watched = [PollFd::new(&self.input, PollFlags::IN)];
            if rustix::io::retry_on_intr(|| poll(&mut watched, left.as_ref()))? == 0 {
                return Ok(None);
            }
            let mut buffer = [0; 8192];
            match self.input.read(&mut buffer)? {
                0 => return Err(io::Error::other("the other end has closed the connection")),
                count => self.unread.extend(&buffer[..count]),
            }
        }
    }
}

pub struct Link {
    pub reader: Reader,
    pub writer: Arc<Writer>,
    /// Its version has yet to be looked at.
    pub peer: Identity,
}

impl Link {
    /// Fails unless the other end has the same secret, and shows it in time.
    pub fn secure(
        wire: Wire,
        side: Side,
        secret: &Secret,
        own: &Identity,
        patience: Duration,
    ) -> io::Result<Self> {
        let deadline = Some(Instant::now() + patience);
        let too_slow = || io::Error::from(io::ErrorKind::TimedOut);
        let builder = snow::Builder::new(NOISE.parse().map_err(invalid)?);
        let builder = builder.psk(0, &secret.0).map_err(invalid)?;
        let mut handshake = match side {
            Side::Caller => builder.build_initiator().map_err(invalid)?,
            Side::Listener => builder.build_responder().map_err(invalid)?,
        };
        let mut records = Records { input: wire.input, unread: Vec::new() };
        let mut buffer = [0; LONGEST_GREETING];
        while !handshake.is_handshake_finished() {
            if handshake.is_my_turn() {
                let length = handshake.write_message(&[], &mut buffer).map_err(invalid)?;
                write_record(&wire.output, &buffer[..length])?;
            } else {
                let record = records.next(LONGEST_GREETING, deadline)?.ok_or_else(too_slow)?;
                handshake.read_message(&record, &mut buffer).map_err(invalid)?;
            }
        }
        let keys = Arc::new(handshake.into_stateless_transport_mode().map_err(invalid)?);
        let writer = Writer { output: wire.output, keys: Arc::clone(&keys), sent: Mutex::new(0) };
        let mut reader = Reader { records, keys, received: 0, message: Vec::new() };
        // The handshake's first record could be a replay. This one cannot.
        writer.send(own)?;
        match reader.receive_within(LONGEST_GREETING, deadline)? {
            Heard::Message(peer) => Ok(Self { reader, writer: Arc::new(writer), peer }),
            Heard::Life | Heard::Nothing => Err(too_slow()),
        }
    }
}

pub enum Heard<T> {
    Message(T),
    /// A heartbeat, or a part of a message.
    Life,
    Nothing,
}

pub struct Reader {
    records: Records,
    keys: Arc<StatelessTransportState>,
    received: u64,
    message: Vec<u8>,
}

impl Reader {
    /// After an error the link is of no further use.
    pub fn receive<T: DeserializeOwned>(
        &mut self,
        patience: Option<Duration>,
    ) -> io::Result<Heard<T>> {
        self.receive_within(LONGEST_RECORD, patience.map(|it| Instant::now() + it))
    }

    /// Every message until the link ends.
    pub fn messages<T: DeserializeOwned>(mut self) -> impl Iterator<Item = T> {
        std::iter::from_fn(move || self.receive(None).ok()).filter_map(|heard| match heard {
            Heard::Message(message) => Some(message),
            Heard::Life | Heard::Nothing => None,
        })
    }

    fn receive_within<T: DeserializeOwned>(
        &mut self,
        longest_record: usize,
        deadline: Option<Instant>,
    ) -> io::Result<Heard<T>> {
        let Some(record) = self.records.next(longest_record, deadline)? else {
            return Ok(Heard::Nothing);
        };
        let mut plain = vec![0; record.len()];
        let length = self.keys.read_message(self.received, &record, &mut plain).map_err(invalid)?;
        self.received += 1;
        let Some((&has_more, part)) = plain[..length].split_last() else { return Ok(Heard::Life) };
        if self.message.len() + part.len() > LONGEST_MESSAGE {
            return Err(invalid("a message is too long"));
        }
        self.message.extend(part);
        if has_more != 0 {
            return Ok(Heard::Life);
        }
        postcard::from_bytes(&std::mem::take(&mut self.message))
            .map(Heard::Message)
            .map_err(invalid)
    }
}

pub struct Writer {
    output: File,
    keys: Arc<StatelessTransportState>,
    /// The count of records, locked for the whole of a message.
    sent: Mutex<u64>,
}

impl Writer {
    /// Blocks while the other end is not reading. A message that is too long fails with
    /// [`io::ErrorKind::FileTooLarge`], and leaves the link as it was.
    pub fn send(&self, message: &impl Serialize) -> io::Result<()> {
        let bytes = postcard::to_stdvec(message).map_err(invalid)?;
        if bytes.len() > LONGEST_MESSAGE {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        self.send_bytes(&bytes)
    }

    fn send_bytes(&self, bytes: &[u8]) -> io::Result<()> {
        let parts = bytes.chunks(LONGEST_RECORD - TAG_SIZE - 1);
        let count = parts.len();
        let marked = |(part, number): (&[u8], usize)| [part, &[u8::from(number < count)]].concat();
        self.send_records(parts.zip(1..).map(marked))
    }

    fn send_records(&self, records: impl IntoIterator<Item = Vec<u8>>) -> io::Result<()> {
        let mut sent = self.sent.lock().unwrap_or_else(PoisonError::into_inner);
        for plain in records {
            let mut record = vec![0; plain.len() + TAG_SIZE];
            self.keys.write_message(*sent, &plain, &mut record).map_err(invalid)?;
            *sent += 1;
            write_record(&self.output, &record)?;
        }
        Ok(())
    }

    /// Shows the other end that this process lives, however busy it is.
    pub fn start_heartbeat(self: &Arc<Self>) {
        let writer = Arc::downgrade(self);
        std::thread::spawn(move || {
            while writer.upgrade().is_some_and(|it| it.send_records([Vec::new()]).is_ok()) {
                std::thread::sleep(HEARTBEAT);
            }
        });
    }

    /// Also ends a read or a write that another thread is in.
    pub fn close(&self) {
        _ = rustix::net::shutdown(&self.output, rustix::net::Shutdown::Both);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::os::unix::net::UnixStream;

    fn secure(socket: UnixStream, side: Side, secret: &Secret) -> io::Result<Link> {
        let wire = Wire::of_socket(socket)?;
        Link::secure(wire, side, secret, &Identity::own(), Duration::from_secs(60))
    }

    fn pair(callers: &Secret, listeners: &Secret) -> (io::Result<Link>, io::Result<Link>) {
        let (near, far) = UnixStream::pair().unwrap();
        std::thread::scope(|scope| {
            let caller = scope.spawn(|| secure(near, Side::Caller, callers));
            let listener = secure(far, Side::Listener, listeners);
            (caller.join().unwrap(), listener)
        })
    }

    fn linked() -> (Link, Link) {
        let secret = Secret::new().unwrap();
        let (caller, listener) = pair(&secret, &secret);
        (caller.unwrap(), listener.unwrap())
    }

    #[test]
    fn long_messages_arrive_whole_and_longer_ones_are_refused_at_both_ends() {
        let (caller, listener) = linked();
        let long = "wave".repeat(100_000);
        let sent = long.clone();
        std::thread::spawn(move || {
            let too_long = "x".repeat(LONGEST_MESSAGE);
            let refusal = caller.writer.send(&too_long).unwrap_err();
            assert_eq!(refusal.kind(), io::ErrorKind::FileTooLarge);
            caller.writer.send(&sent).unwrap();
            _ = caller.writer.send_bytes(&postcard::to_stdvec(&too_long).unwrap());
        });
        assert!(listener.reader.messages::<String>().eq([long]));
    }

    #[test]
    fn another_secret_gets_no_link() {
        let (caller, listener) = pair(&Secret::new().unwrap(), &Secret::new().unwrap());
        assert!(caller.is_err() && listener.is_err());
    }

    #[test]
    fn the_wire_hides_a_message_and_a_changed_or_repeated_one_ends_the_link() {
        for is_changed in [false, true] {
            let (caller, mut listener) = linked();
            caller.writer.send(&"the password").unwrap();
            let mut record = listener.reader.records.next(LONGEST_RECORD, None).unwrap().unwrap();
            assert!(!record.windows(8).any(|bytes| bytes == b"password"));
            record[0] ^= u8::from(is_changed);
            write_record(&caller.writer.output, &record).unwrap();
            write_record(&caller.writer.output, &record).unwrap();
            assert_eq!(listener.reader.messages::<String>().count(), usize::from(!is_changed));
        }
    }

    #[test]
    fn a_stranger_is_dropped_and_told_nothing() {
        let secret = Secret::new().unwrap();
        let mut random = fastrand::Rng::with_seed(3);
        for length in [0u16, 1, 47, 48, 49, 512, 513, u16::MAX] {
            let (mut stranger, far) = UnixStream::pair().unwrap();
            let noise: Vec<u8> = (0..length.min(512)).map(|_| random.u8(..)).collect();
            stranger.write_all(&[&length.to_be_bytes(), &noise[..]].concat()).unwrap();
            let refusal = secure(far, Side::Listener, &secret).err().unwrap();
            assert_eq!(refusal.kind(), io::ErrorKind::InvalidData);
            assert_eq!(stranger.read(&mut [0]).unwrap_or(0), 0);
        }
    }
}
