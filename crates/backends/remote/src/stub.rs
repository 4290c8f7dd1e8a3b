//! The requests that a halted stub answers.

use crate::failure;
use crate::layout::{Layout, Slot, elements};
use crate::packets::Packets;
use crate::reply::{Id, Reply, number};
use std::collections::{BTreeMap, HashMap};
use std::io;
use std::time::Duration;
use wb_target::{Address, TargetError, TargetResult};

pub const PATIENCE: Duration = Duration::from_secs(30);
/// Valgrind's search for leaks can take long.
const MONITOR_PATIENCE: Duration = Duration::from_secs(600);
const PAGE: u64 = 4096;
const LONGEST_OBJECT: usize = 16 << 20;
const OUR_FEATURES: &str = "qSupported:multiprocess+;swbreak+;hwbreak+;fork-events+;vfork-events+;\
                            exec-events+;no-resumed+;xmlRegisters=i386";

pub struct Stub {
    pub packets: Packets,
    /// Why the connection is of no more use.
    pub broken: Option<String>,
    pub layout: Layout,
    features: Vec<String>,
    /// How many bytes of memory fit in a packet.
    room: usize,
    selected: Option<Id>,
    /// The `g` packets since the last stop, still in hexadecimal.
    registers: HashMap<Id, Vec<u8>>,
}

fn is_error(reply: &[u8]) -> bool {
    reply.len() == 3 && reply[0] == b'E' || reply.starts_with(b"E.")
}

pub fn shown(reply: &[u8]) -> String {
    reply[..reply.len().min(200)].escape_ascii().to_string()
}

impl Stub {
    pub fn open(address: &str) -> TargetResult<Self> {
        let packets = Packets::open(address)
            .map_err(|error| failure(format!("{address}: {}.", wb_sys::describe(&error))))?;
        let mut stub = Self {
            packets,
            broken: None,
            layout: Layout::default(),
            features: Vec::new(),
            room: 0,
            selected: None,
            registers: HashMap::new(),
        };
        stub.features = stub.ask_text(OUR_FEATURES)?.split(';').map(String::from).collect();
        let size = stub.features.iter().find_map(|it| number(it.strip_prefix("PacketSize=")?));
        stub.room = (size.unwrap_or(400).clamp(128, 1 << 16) as usize - 48) / 2;
        if stub.has("QStartNoAckMode") && stub.ask("QStartNoAckMode")? == b"OK" {
            stub.packets.acknowledges = false;
        }
        Ok(stub)
    }

    pub fn has(&self, feature: &str) -> bool {
        self.features.iter().any(|known| known.strip_suffix('+') == Some(feature))
    }

    /// After any failure the stub's replies may be out of step, so the connection ends.
    pub fn attempt<T>(
        &mut self,
        work: impl FnOnce(&mut Packets) -> io::Result<T>,
    ) -> TargetResult<T> {
        if let Some(reason) = &self.broken {
            return Err(failure(reason));
        }
        work(&mut self.packets).map_err(|error| {
            self.give_up(match error.kind() {
                io::ErrorKind::UnexpectedEof
                | io::ErrorKind::BrokenPipe
                | io::ErrorKind::ConnectionReset => "Remote connection closed".into(),
                _ => format!("Remote communication error: {}.", wb_sys::describe(&error)),
            })
        })
    }

    pub fn give_up(&mut self, reason: String) -> TargetError {
        self.packets.close();
        failure(&*self.broken.get_or_insert(reason))
    }

    fn reply(&mut self, patience: Duration) -> TargetResult<Vec<u8>> {
        self.attempt(|packets| packets.receive(patience)?.ok_or(io::ErrorKind::TimedOut.into()))
    }

    /// An empty reply means that the stub does not know the request.
    pub fn ask(&mut self, request: &str) -> TargetResult<Vec<u8>> {
        self.attempt(|packets| packets.send(request))?;
        self.reply(PATIENCE)
    }

    pub fn ask_text(&mut self, request: &str) -> TargetResult<String> {
        Ok(String::from_utf8_lossy(&self.ask(request)?).into_owned())
    }

    /// `what` goes on from "The stub cannot".
    pub fn order(&mut self, request: &str, what: &str) -> TargetResult<()> {
        match &self.ask(request)?[..] {
            b"OK" => Ok(()),
            b"" => Err(TargetError::Unsupported(format!("This stub cannot {what}."))),
            other => Err(failure(format!("The stub could not {what}: {}.", shown(other)))),
        }
    }

    /// Call this whenever the program has run, or the stub has changed processes.
    pub fn forget_state(&mut self) {
        self.selected = None;
        self.registers.clear();
    }

    pub fn select(&mut self, id: Id) -> TargetResult<()> {
        if self.selected != Some(id) {
            self.selected = None;
            if is_error(&self.ask(&format!("Hg{id}"))?) {
                return Err(TargetError::Exited);
            }
            self.selected = Some(id);
        }
        Ok(())
    }

    /// Reads an object such as `auxv` whole. `None` if the stub does not have it.
    pub fn object(&mut self, kind: &str, annex: &str) -> TargetResult<Option<Vec<u8>>> {
        let mut all = Vec::new();
        let is_plain = annex.chars().all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c));
        while is_plain && self.has(&format!("qXfer:{kind}:read")) && all.len() < LONGEST_OBJECT {
            let request = format!("qXfer:{kind}:read:{annex}:{:x},{:x}", all.len(), self.room);
            match self.ask(&request)?.split_first() {
                Some((b'm', part)) if !part.is_empty() => all.extend(part),
                Some((b'l', part)) => return Ok(Some([&all, part].concat())),
                _ => break,
            }
        }
        Ok(None)
    }

    pub fn read_layout(&mut self) -> TargetResult<()> {
        self.layout = Layout::read(|name| self.object("features", name))?;
        Ok(())
    }

    /// The threads of every process, with their names where the stub gives those.
    pub fn threads(&mut self) -> TargetResult<BTreeMap<Id, Option<String>>> {
        if let Some(document) = self.object("threads", "")? {
            let threads =
                elements(&document)?.into_iter().filter(|(element, _)| element == "thread");
            let thread = |(_, mut it): crate::layout::Element| {
                Some((Id::parse(it.get("id")?)?, it.remove("name")))
            };
            return Ok(threads.filter_map(thread).collect());
        }
        let mut all = BTreeMap::new();
        let mut reply = self.ask_text("qfThreadInfo")?;
        while let Some(list) = reply.strip_prefix('m') {
            let known = all.len();
            all.extend(list.split(',').filter_map(Id::parse).map(|id| (id, None)));
            if all.len() == known {
                break;
            }
            reply = self.ask_text("qsThreadInfo")?;
        }
        Ok(all)
    }

    /// A stub refuses the whole of a request that touches a missing page, so none spans two.
    fn piece_at(&self, address: u64, left: usize) -> usize {
        left.min(self.room).min((PAGE - address % PAGE) as usize)
    }

    pub fn read_memory(&mut self, start: u64, buffer: &mut [u8]) -> TargetResult<()> {
        let mut done = 0;
        while done < buffer.len() {
            let address = start.wrapping_add(done as u64);
            let length = self.piece_at(address, buffer.len() - done);
            let bytes =
                hex::decode(self.ask(&format!("m{address:x},{length:x}"))?).unwrap_or_default();
            if !(1..=length).contains(&bytes.len()) {
                return Err(TargetError::Memory(Address::global(address)));
            }
            buffer[done..][..bytes.len()].copy_from_slice(&bytes);
            done += bytes.len();
        }
        Ok(())
    }

    pub fn write_memory(&mut self, mut address: u64, mut bytes: &[u8]) -> TargetResult<()> {
        while !bytes.is_empty() {
            let (piece, rest) = bytes.split_at(self.piece_at(address, bytes.len()));
            if self.ask(&format!("M{address:x},{:x}:{}", piece.len(), hex::encode(piece)))? != b"OK"
            {
                return Err(TargetError::Memory(Address::global(address)));
            }
            address = address.wrapping_add(piece.len() as u64);
            bytes = rest;
        }
        Ok(())
    }

    pub fn all_registers(&mut self, id: Id) -> TargetResult<&[u8]> {
        if !self.registers.contains_key(&id) {
            self.select(id)?;
            let reply = self.ask("g")?;
            if is_error(&reply) {
                return Err(TargetError::NoRegisters);
            }
            self.registers.insert(id, reply);
        }
        Ok(&self.registers[&id])
    }

    pub fn read_slot(&mut self, id: Id, slot: Slot) -> TargetResult<Vec<u8>> {
        let digits = self.all_registers(id)?.get(2 * slot.offset..2 * (slot.offset + slot.size));
        let digits = match digits {
            Some(digits) => digits.to_vec(),
            None => {
                self.select(id)?;
                self.ask(&format!("p{:x}", slot.number))?
            }
        };
        // One that has no value now is sent as `x`s.
        let bytes = hex::decode(digits).ok().filter(|bytes| bytes.len() == slot.size);
        bytes.ok_or(TargetError::NoSuchRegister)
    }

    pub fn read_word(&mut self, id: Id, name: &str) -> TargetResult<u64> {
        let slot = self
            .layout
            .slot(name)
            .filter(|slot| slot.size <= 8)
            .ok_or(TargetError::NoSuchRegister)?;
        Ok(wb_target::little_endian(&self.read_slot(id, slot)?))
    }

    pub fn write_all_registers(&mut self, id: Id, digits: &[u8]) -> TargetResult<()> {
        self.select(id)?;
        self.registers.remove(&id);
        let digits: String = digits
            .iter()
            .map(|&it| if it.is_ascii_hexdigit() { char::from(it) } else { '0' })
            .collect();
        self.order(&format!("G{digits}"), "write registers")
    }

    pub fn write_slot(&mut self, id: Id, slot: Slot, bytes: &[u8]) -> TargetResult<()> {
        let mut all = self.all_registers(id)?.to_vec();
        self.select(id)?;
        self.registers.remove(&id);
        let digits = hex::encode(bytes);
        match self.order(&format!("P{:x}={digits}", slot.number), "write a register") {
            Err(TargetError::Unsupported(_)) => {
                let place = all.get_mut(2 * slot.offset..2 * slot.offset + digits.len());
                place.ok_or(TargetError::NoSuchRegister)?.copy_from_slice(digits.as_bytes());
                self.write_all_registers(id, &all)
            }
            outcome => outcome,
        }
    }

    pub fn set_pc(&mut self, id: Id, pc: u64) -> TargetResult<()> {
        let slot = self.layout.slot("rip").ok_or(TargetError::NoSuchRegister)?;
        self.write_slot(id, slot, &pc.to_le_bytes())?;
        // Or Linux would restart an interrupted system call, by moving the pc back.
        if let Some(slot) = self.layout.slot("orig_rax") {
            _ = self.write_slot(id, slot, &u64::MAX.to_le_bytes());
        }
        Ok(())
    }

    pub fn monitor(&mut self, command: &str) -> TargetResult<String> {
        self.attempt(|packets| packets.send(&format!("qRcmd,{}", hex::encode(command))))?;
        self.forget_state();
        let mut printed = Vec::new();
        loop {
            let reply = self.reply(MONITOR_PATIENCE)?;
            match (&reply[..], Reply::parse(&reply)) {
                (b"OK", _) => break,
                (b"", _) => {
                    return Err(TargetError::Unsupported("This stub has no commands.".into()));
                }
                (_, Some(Reply::Output(text))) if printed.len() < LONGEST_OBJECT => {
                    printed.extend(text)
                }
                (_, Some(Reply::Output(_))) => {}
                _ if is_error(&reply) => {
                    let printed = String::from_utf8_lossy(&printed);
                    return Err(failure(format!("{printed}The stub refused the command.")));
                }
                _ => {
                    printed.extend(hex::decode(&reply).unwrap_or_default());
                    break;
                }
            }
        }
        Ok(wb_sys::text::from_bytes(&printed))
    }
}
