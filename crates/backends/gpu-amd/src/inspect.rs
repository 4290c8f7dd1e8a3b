//! Listings, registers and memory of one process.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, HashMap};
use std::os::unix::fs::FileExt;
use std::rc::Rc;

use wb_target::amdgpu::{self, Register};
use wb_target::{
    Address, AddressSpace, Agent, Apertures, Arch, CodeObject, CodeSource, Dispatch, Lane, Machine,
    Queue, RegisterId, RegisterInfo, TargetError, TargetResult, ThreadId, Wave, WavePlace,
    WorkItem, little_endian,
};

use crate::api::{self, Handle, status};
use crate::client::Client;
use crate::library::{InitializedLibrary, LibraryAddress, Result};

pub const GENERIC_OR_UNKNOWN: Arch = Arch::Amdgpu(0);

/// The registers of a wave, with the library's handle and the size of each.
type RegisterSet = HashMap<RegisterId, (Handle, usize)>;

/// What never changes about a wave.
pub struct WaveFacts {
    pub description: Wave,
    pub architecture: Handle,
    /// It runs one of the runtime's own kernels.
    pub internal: bool,
    dispatch: Option<Handle>,
}

pub struct Process {
    pub session: Rc<InitializedLibrary>,
    pub handle: Handle,
    /// Boxed, since the library keeps its address.
    pub client: Box<Client>,
    /// What each breakpoint instruction replaced, by its address.
    pub replaced: BTreeMap<u64, Vec<u8>>,
    is_attached: Cell<bool>,
    waves: RefCell<HashMap<Handle, Rc<WaveFacts>>>,
    /// With whether it is the runtime's own.
    dispatches: RefCell<HashMap<Handle, (Dispatch, bool)>>,
    apertures: RefCell<HashMap<Handle, Apertures>>,
    /// All waves of a dispatch have the same registers. One with no known dispatch has an entry of
    /// its own.
    registers: RefCell<HashMap<Result<Handle, Handle>, Rc<RegisterSet>>>,
    /// The registers that have been read of each stopped wave.
    contents: RefCell<HashMap<Handle, HashMap<RegisterId, Vec<u8>>>>,
}

fn register_named(name: &str) -> Option<RegisterId> {
    use amdgpu::*;
    let specials =
        [("pc", PC), ("exec", EXEC), ("vcc", VCC), ("m0", M0), ("status", STATUS), ("mode", MODE)];
    let more = [("trapsts", TRAPSTS), ("flat_scratch", FLAT_SCRATCH), ("xnack_mask", XNACK_MASK)];
    let of_gfx12 = [
        ("state_priv", STATE_PRIV),
        ("trap_ctrl", TRAP_CTRL),
        ("excp_flag_priv", EXCP_FLAG_PRIV),
        ("excp_flag_user", EXCP_FLAG_USER),
        ("scratch_base", FLAT_SCRATCH),
    ];
    let special =
        specials.into_iter().chain(more).chain(of_gfx12).find(|(known, _)| *known == name);
    special.map(|(_, id)| id).or_else(|| {
        match name.split_at_checked(1).map(|(kind, number)| (kind, number.parse().ok()))? {
            ("s", number) => number.map(sgpr),
            ("v", number) => number.map(vgpr),
            ("a", number) => number.map(agpr),
            _ => None,
        }
    })
}

impl Process {
    pub fn attach(session: Rc<InitializedLibrary>, pid: u32) -> Result<Self, String> {
        let memory =
            std::fs::File::options().read(true).write(true).open(format!("/proc/{pid}/mem"));
        let client = Box::new(Client {
            pid,
            memory: memory.map_err(|error| error.to_string())?,
            breakpoint_changes: RefCell::default(),
        });
        // SAFETY: the box is kept until `drop` has detached.
        let handle = unsafe { session.attach(&client) }.map_err(|error| match error.status {
            status::RESTRICTION => "another debugger has the program's GPU, or the driver is \
                                    newer than AMD's library; quit that debugger, or update the \
                                    library"
                .into(),
            _ => error.to_string(),
        })?;
        Ok(Self {
            session,
            handle,
            client,
            replaced: BTreeMap::new(),
            is_attached: Cell::new(true),
            waves: RefCell::default(),
            dispatches: RefCell::default(),
            apertures: RefCell::default(),
            registers: RefCell::default(),
            contents: RefCell::default(),
        })
    }

    pub fn is_attached(&self) -> bool {
        self.is_attached.get()
    }

    /// The library resumes the stopped waves. The driver allows that only while we trace the
    /// process.
    pub fn detach(&self) -> Result<()> {
        if self.is_attached.replace(false) { self.session.detach(self.handle) } else { Ok(()) }
    }

    fn arch(&self, architecture: Handle) -> Result<Arch> {
        let name = self.session.text(architecture, api::ARCHITECTURE_NAME)?;
        Ok(Arch::Amdgpu(
            name.rsplit("gfx")
                .next()
                .and_then(|digits| u16::from_str_radix(digits, 16).ok())
                .unwrap_or(0),
        ))
    }

    /// From the header of the code object that is loaded at `start`.
    fn architecture_of_code(&self, start: u64) -> Option<Handle> {
        const ELF_FLAGS: u64 = 0x30;
        let mut machine = [0];
        self.client.memory.read_exact_at(&mut machine, start + ELF_FLAGS).ok()?;
        self.session.architecture(machine[0].into()).ok()
    }

    /// The breakpoint instruction for the code object that holds `address`. Its encoding differs
    /// between generations.
    pub fn breakpoint_instruction(&self, address: u64) -> TargetResult<Vec<u8>> {
        let biases = self
            .session
            .list(self.handle, |functions| functions.process_code_object_list)?
            .into_iter();
        let start = biases
            .filter_map(|object| self.session.info(object, api::CODE_OBJECT_BIAS).ok())
            .filter(|&bias| bias <= address)
            .max();
        // Code for a generic processor names no architecture of the library's, and then the card's
        // is the one.
        let architecture = start.and_then(|start| self.architecture_of_code(start)).or_else(|| {
            let agents =
                self.session.list(self.handle, |functions| functions.process_agent_list).ok()?;
            agents
                .into_iter()
                .find_map(|agent| self.session.info(agent, api::AGENT_ARCHITECTURE).ok())
        });
        Ok(self.session.breakpoint_instruction(
            architecture.ok_or(TargetError::Memory(Address::global(address)))?,
        )?)
    }

    /// Code for a card that cannot be debugged is left out: a breakpoint in it would end the
    /// program. Code for no card at all is kept, since `HSA_OVERRIDE_GFX_VERSION` makes the runtime
    /// load it, and the library knows nothing of that.
    pub fn code_objects(&self) -> Result<Vec<CodeObject>> {
        let (able, unable): (Vec<Agent>, Vec<Agent>) =
            self.agents()?.into_iter().partition(|agent| agent.debuggable);
        let has = |agents: &[Agent], arch: Arch| agents.iter().any(|agent| agent.arch == arch);
        let can_stop = |start: u64| match self
            .architecture_of_code(start)
            .and_then(|known| self.arch(known).ok())
        {
            _ if able.is_empty() => false,
            None => unable.is_empty(),
            Some(GENERIC_OR_UNKNOWN) => true,
            Some(arch) => has(&able, arch) || !has(&unable, arch),
        };
        let mut objects = Vec::new();
        for handle in
            self.session.list(self.handle, |functions| functions.process_code_object_list)?
        {
            let uri = self.session.text(handle, api::CODE_OBJECT_URI)?;
            let load_bias = self.session.info(handle, api::CODE_OBJECT_BIAS)?;
            if can_stop(load_bias)
                && let Some(source) = CodeSource::from_uri(&uri)
            {
                objects.push(CodeObject { uri, load_bias, source });
            }
        }
        Ok(objects)
    }

    pub fn agents(&self) -> Result<Vec<Agent>> {
        const SUPPORTED: u32 = 1;
        let session = &self.session;
        let describe = |id: Handle| {
            let domain = session.info(id, api::AGENT_PCI_DOMAIN)?;
            let slot = session.info(id, api::AGENT_PCI_SLOT)?;
            Ok(Agent {
                id,
                gpu_id: session.info(id, api::AGENT_OS_ID)?,
                arch: session
                    .info(id, api::AGENT_ARCHITECTURE)
                    .and_then(|known| self.arch(known))
                    .unwrap_or(GENERIC_OR_UNKNOWN),
                name: session.text(id, api::AGENT_NAME)?,
                debuggable: session.info(id, api::AGENT_STATE)? == SUPPORTED,
                cores: session.info(id, api::AGENT_CORES)? as u32,
                waves_per_core: session.info(id, api::AGENT_WAVES_PER_CORE)? as u32,
                location: format!(
                    "{domain:04x}:{:02x}:{:02x}.{}",
                    slot >> 8,
                    slot >> 3 & 0x1f,
                    slot & 7
                ),
            })
        };
        self.sorted(|functions| functions.process_agent_list)?.into_iter().map(describe).collect()
    }

    fn sorted(&self, which: fn(&api::Functions) -> api::List) -> Result<Vec<Handle>> {
        let mut handles = self.session.list(self.handle, which)?;
        handles.sort_unstable();
        Ok(handles)
    }

    pub fn queues(&self) -> Result<Vec<Queue>> {
        let session = &self.session;
        let describe = |id: Handle| {
            let kind = match session.info(id, api::QUEUE_TYPE)? {
                1 => "HSA",
                257 => "PM4",
                513 => "DMA",
                514 => "XGMI",
                _ => "Unknown",
            };
            Ok(Queue {
                id,
                agent: session.info(id, api::QUEUE_AGENT)?,
                os_id: session.info(id, api::QUEUE_OS_ID)?,
                kind: kind.into(),
                indices: (kind == "HSA").then(|| session.packet_indices(id).ok()).flatten(),
                size: session.info(id, api::QUEUE_SIZE)?,
                address: session.info(id, api::QUEUE_ADDRESS)?,
            })
        };
        self.sorted(|functions| functions.process_queue_list)?.into_iter().map(describe).collect()
    }

    fn dispatch(&self, id: Handle) -> Result<(Dispatch, bool)> {
        if let Some(known) = self.dispatches.borrow().get(&id) {
            return Ok(known.clone());
        }
        let session = &self.session;
        let dispatch = Dispatch {
            id,
            agent: session.info(id, api::DISPATCH_AGENT)?,
            queue: session.info(id, api::DISPATCH_QUEUE)?,
            packet_id: session.info(id, api::DISPATCH_PACKET)?,
            dimensions: session.info(id, api::DISPATCH_DIMENSIONS)? as u8,
            grid_size: session.info(id, api::DISPATCH_GRID_SIZE)?,
            group_size: session.info(id, api::DISPATCH_GROUP_SIZE)?.map(u32::from),
            barrier: session.info(id, api::DISPATCH_BARRIER)? != 0,
            acquire_scope: session.info(id, api::DISPATCH_ACQUIRE)? as u8,
            release_scope: session.info(id, api::DISPATCH_RELEASE)? as u8,
            local_size: session.info(id, api::DISPATCH_LOCAL_SIZE)? as u32,
            private_size: session.info(id, api::DISPATCH_PRIVATE_SIZE)? as u32,
            kernel_descriptor: session.info(id, api::DISPATCH_DESCRIPTOR)?,
            kernel_arguments: session.info(id, api::DISPATCH_ARGUMENTS)?,
            completion_signal: session.info(id, api::DISPATCH_COMPLETION)?,
            kernel_entry: session.info(id, api::DISPATCH_ENTRY)?,
        };
        let read = |address: u64, buffer: &mut [u8]| {
            self.client.memory.read_exact_at(buffer, address).is_ok()
        };
        let internal = amdgpu::is_runtime_kernel(dispatch.kernel_descriptor, read);
        Ok(self.dispatches.borrow_mut().entry(id).or_insert((dispatch, internal)).clone())
    }

    pub fn dispatches(&self) -> Result<Vec<Dispatch>> {
        let all = self
            .sorted(|functions| functions.process_dispatch_list)?
            .into_iter()
            .map(|id| self.dispatch(id));
        all.filter_map(|found| {
            found.map(|(dispatch, internal)| (!internal).then_some(dispatch)).transpose()
        })
        .collect()
    }

    /// Every wave, the runtime's too. It suspends all queues, and forgets what was known of waves
    /// that have ended.
    pub fn wave_handles(&self) -> Result<Vec<Handle>> {
        let handles = self.sorted(|functions| functions.process_wave_list)?;
        let mut waves = self.waves.borrow_mut();
        waves.retain(|wave, _| handles.binary_search(wave).is_ok());
        self.contents.borrow_mut().retain(|wave, _| handles.binary_search(wave).is_ok());
        if waves.is_empty() {
            self.dispatches.take();
            self.registers.take();
        }
        Ok(handles)
    }

    fn apertures(&self, wave: Handle, agent: Handle, architecture: Handle) -> Result<Apertures> {
        if let Some(known) = self.apertures.borrow().get(&agent) {
            return Ok(*known);
        }
        let space = |space: AddressSpace| self.space(architecture, space);
        let base = |from: AddressSpace| {
            self.session.convert_address(
                self.handle,
                LibraryAddress { wave, lane: 0, space: space(from)?, address: 0 },
                space(AddressSpace::Generic)?,
            )
        };
        let apertures = Apertures {
            local_base: base(AddressSpace::Local)?,
            private_base: base(AddressSpace::PrivateLane)?,
            size: 1 << 32,
        };
        Ok(*self.apertures.borrow_mut().entry(agent).or_insert(apertures))
    }

    pub fn facts(&self, wave: Handle) -> Result<Rc<WaveFacts>> {
        if let Some(known) = self.waves.borrow().get(&wave) {
            return Ok(Rc::clone(known));
        }
        let session = &self.session;
        let agent = session.info(wave, api::WAVE_AGENT)?;
        let architecture = session.info(wave, api::WAVE_ARCHITECTURE)?;
        let dispatch = session.info(wave, api::WAVE_DISPATCH).and_then(|id| self.dispatch(id)).ok();
        let place = dispatch.as_ref().and_then(|(dispatch, _)| {
            Some(WavePlace {
                dispatch: dispatch.id,
                kernel_entry: dispatch.kernel_entry,
                kernel_arguments: dispatch.kernel_arguments,
                grid_size: dispatch.grid_size,
                group_size: dispatch.group_size,
                group: session.info(wave, api::WAVE_GROUP).ok()?,
                index_in_group: session.info(wave, api::WAVE_INDEX_IN_GROUP).ok()?,
            })
        });
        let description = Wave {
            id: ThreadId(wave),
            arch: self.arch(architecture)?,
            agent,
            queue: session.info(wave, api::WAVE_QUEUE)?,
            size: session.info(wave, api::WAVE_LANES)? as u32,
            apertures: self.apertures(wave, agent, architecture)?,
            place,
            position: None,
        };
        let internal = dispatch.as_ref().is_some_and(|(_, internal)| *internal);
        let facts = WaveFacts {
            description,
            architecture,
            internal,
            dispatch: dispatch.map(|(dispatch, _)| dispatch.id),
        };
        Ok(Rc::clone(self.waves.borrow_mut().entry(wave).or_insert(Rc::new(facts))))
    }

    /// The pc and the exec mask of a stopped wave.
    pub fn position(&self, wave: Handle) -> Result<(u64, u64)> {
        Ok((self.session.info(wave, api::WAVE_PC)?, self.session.info(wave, api::WAVE_EXEC)?))
    }

    fn register_set(&self, wave: Handle) -> Result<Rc<RegisterSet>> {
        let key = self.facts(wave)?.dispatch.ok_or(wave);
        if let Some(known) = self.registers.borrow().get(&key) {
            return Ok(Rc::clone(known));
        }
        let mut set = RegisterSet::new();
        for handle in self.session.wave_registers(wave)? {
            if let Some(id) = register_named(&self.session.text(handle, api::REGISTER_NAME)?) {
                set.insert(id, (handle, self.session.info(handle, api::REGISTER_SIZE)? as usize));
            }
        }
        Ok(Rc::clone(self.registers.borrow_mut().entry(key).or_insert(Rc::new(set))))
    }

    pub fn registers(&self, wave: Handle) -> Result<Vec<RegisterInfo>> {
        let set = self.register_set(wave)?;
        Ok(amdgpu::registers_among(self.facts(wave)?.description.size, |id| set.contains_key(&id)))
    }

    /// To be called before a wave runs, and when the library changes its registers.
    pub fn forget_registers(&self, wave: Handle) {
        self.contents.borrow_mut().remove(&wave);
    }

    pub fn read_register(&self, wave: Handle, register: RegisterId) -> TargetResult<Vec<u8>> {
        if let Some(known) =
            self.contents.borrow().get(&wave).and_then(|known| known.get(&register))
        {
            return Ok(known.clone());
        }
        let &(handle, size) =
            self.register_set(wave)?.get(&register).ok_or(TargetError::NoSuchRegister)?;
        let mut bytes = vec![0; size];
        self.session.read_register(wave, handle, &mut bytes)?;
        self.contents.borrow_mut().entry(wave).or_default().insert(register, bytes.clone());
        Ok(bytes)
    }

    pub fn write_register(
        &self,
        wave: Handle,
        register: RegisterId,
        bytes: &[u8],
    ) -> TargetResult<()> {
        let &(handle, size) =
            self.register_set(wave)?.get(&register).ok_or(TargetError::NoSuchRegister)?;
        // The library drops the value, and leaves the wave halted for good.
        if register == amdgpu::STATE_PRIV {
            return Err(TargetError::Unsupported(
                "AMD's debugger library cannot change $state_priv.".into(),
            ));
        }
        let is_vector =
            matches!(amdgpu::classify(register), Register::Vector(_) | Register::Accumulation(_));
        let bytes = if is_vector { bytes } else { &bytes[..size.min(bytes.len())] };
        // Some registers show parts of others.
        self.forget_registers(wave);
        self.session.write_register(wave, handle, bytes)?;
        // The library drops what is written to bits that are read-only on this processor.
        if register == amdgpu::STATUS {
            let lost = little_endian(bytes) ^ little_endian(&self.read_register(wave, register)?);
            if lost as u32 & (amdgpu::STATUS_SCC | amdgpu::STATUS_HALT) != 0 {
                return Err(TargetError::Unsupported(
                    "SCC and the halt bit cannot be changed through $status on this GPU.".into(),
                ));
            }
        }
        Ok(())
    }

    fn space(&self, architecture: Handle, space: AddressSpace) -> Result<Handle> {
        let dwarf_number = match space {
            AddressSpace::Generic => 1,
            AddressSpace::Local => 3,
            AddressSpace::PrivateLane => 5,
            AddressSpace::PrivateWave => 6,
            AddressSpace::Global | AddressSpace::Parameter => return Ok(api::GLOBAL_SPACE),
        };
        self.session.address_space(architecture, dwarf_number)
    }

    pub fn place(&self, lane: Option<Lane>, address: Address) -> TargetResult<LibraryAddress> {
        let facts = match lane {
            Some(lane) if address.space != AddressSpace::Global => Some(self.facts(lane.thread.0)?),
            _ => None,
        };
        let resolved =
            facts.as_ref().map_or(address, |facts| facts.description.apertures.resolve(address));
        match (resolved.space, lane.zip(facts)) {
            (AddressSpace::Global | AddressSpace::Generic, _) => {
                Ok(LibraryAddress::global(resolved.offset))
            }
            (AddressSpace::Parameter, _) | (_, None) => Err(TargetError::Memory(address)),
            (space, Some((lane, facts))) => Ok(LibraryAddress {
                wave: lane.thread.0,
                lane: lane.index,
                space: self.space(facts.architecture, space)?,
                address: resolved.offset,
            }),
        }
    }

    /// The library may move fewer bytes than it was asked to.
    fn transfer(
        at: LibraryAddress,
        address: Address,
        size: usize,
        mut some: impl FnMut(LibraryAddress, usize) -> Result<usize>,
    ) -> TargetResult<()> {
        let mut done = 0;
        while done < size {
            match some(LibraryAddress { address: at.address.wrapping_add(done as u64), ..at }, done)
            {
                Ok(count) if count > 0 => done += count,
                Err(error)
                    if matches!(error.status, status::WAVE_NOT_STOPPED | status::INVALID_WAVE) =>
                {
                    return Err(error.into());
                }
                _ => return Err(TargetError::Memory(address.plus(done as u64))),
            }
        }
        Ok(())
    }

    /// For each byte of a global range that a breakpoint covers: its index, that breakpoint and the
    /// index in it.
    fn covered(&self, at: LibraryAddress, size: usize) -> Vec<(usize, u64, usize)> {
        const LONGEST_BREAKPOINT: u64 = 8;
        let near = self.replaced.range(
            at.address.saturating_sub(LONGEST_BREAKPOINT)..at.address.saturating_add(size as u64),
        );
        let bytes = near
            .flat_map(|(&start, original)| (0..original.len()).map(move |index| (start, index)));
        let indexed = bytes.map(|(start, index)| {
            ((start + index as u64).wrapping_sub(at.address) as usize, start, index)
        });
        indexed.filter(|&(index, ..)| index < size && at.space == api::GLOBAL_SPACE).collect()
    }

    pub fn read_memory(
        &self,
        lane: Option<Lane>,
        address: Address,
        buffer: &mut [u8],
    ) -> TargetResult<()> {
        let at = self.place(lane, address)?;
        Self::transfer(at, address, buffer.len(), |at, done| {
            self.session.read_memory(self.handle, at, &mut buffer[done..])
        })?;
        self.covered(at, buffer.len())
            .into_iter()
            .for_each(|(index, start, within)| buffer[index] = self.replaced[&start][within]);
        Ok(())
    }

    pub fn write_memory(
        &self,
        lane: Option<Lane>,
        address: Address,
        bytes: &[u8],
    ) -> TargetResult<()> {
        let at = self.place(lane, address)?;
        if !self.covered(at, bytes.len()).is_empty() {
            return Err(TargetError::Unsupported(
                "GPU code cannot be changed where it has a breakpoint.".into(),
            ));
        }
        Self::transfer(at, address, bytes.len(), |at, done| {
            self.session.write_memory(self.handle, at, &bytes[done..])
        })
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.detach();
    }
}

/// One lane of a stopped wave, in which a breakpoint's condition is tried.
pub struct LaneView<'a> {
    pub process: &'a Process,
    pub wave: &'a Wave,
    pub lane: u32,
}

impl Machine for LaneView<'_> {
    fn arch(&self) -> Arch {
        self.wave.arch
    }

    fn read_memory(&self, address: Address, buffer: &mut [u8]) -> TargetResult<()> {
        self.process.read_memory(
            Some(Lane { thread: self.wave.id, index: self.lane }),
            address,
            buffer,
        )
    }

    fn write_memory(&self, address: Address, _: &[u8]) -> TargetResult<()> {
        Err(TargetError::Memory(address))
    }

    fn read_register(&self, register: RegisterId) -> TargetResult<Vec<u8>> {
        self.process.read_register(self.wave.id.0, register)
    }

    fn write_register(&self, _: RegisterId, _: &[u8]) -> TargetResult<()> {
        Err(TargetError::NoSuchRegister)
    }

    fn registers(&self) -> Vec<RegisterInfo> {
        self.process.registers(self.wave.id.0).unwrap_or_default()
    }

    fn lane(&self) -> u32 {
        self.lane
    }

    fn wave_size(&self) -> u32 {
        self.wave.size
    }

    fn work_item(&self) -> Option<WorkItem> {
        self.wave.place.map(|place| place.work_item(self.wave.size, self.lane))
    }
}
