//! One remote process, as the engine's seam has it.

use crate::remote::{Event, Remote};
use crate::reply::Id;
use crate::stub::Stub;
use std::cell::{OnceCell, RefCell};
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::LazyLock;
use wb_target::*;

static REGISTERS: LazyLock<Vec<RegisterInfo>> = LazyLock::new(x86::registers);

pub struct RemoteHost {
    remote: Rc<RefCell<Remote>>,
    /// The stub's id for it.
    process: u32,
    pid: u32,
    auxiliary_vector: OnceCell<Vec<(u64, u64)>>,
}

impl RemoteHost {
    pub fn boxed(remote: &Rc<RefCell<Remote>>, process: u32) -> Box<dyn Host> {
        let first = remote.borrow().threads_of(process).first().map_or(0, |id| id.thread as u32);
        let pid = if process == 0 { first } else { process };
        Box::new(Self {
            remote: Rc::clone(remote),
            process,
            pid,
            auxiliary_vector: OnceCell::new(),
        })
    }

    fn id(&self, thread: ThreadId) -> Id {
        Id { process: self.process, thread: thread.0 }
    }

    fn with_stub<T>(&self, work: impl FnOnce(&mut Stub) -> TargetResult<T>) -> TargetResult<T> {
        work(self.remote.borrow_mut().enter(self.process)?)
    }

    fn with_thread<T>(
        &self,
        thread: ThreadId,
        work: impl FnOnce(&mut Stub, Id) -> TargetResult<T>,
    ) -> TargetResult<T> {
        let mut remote = self.remote.borrow_mut();
        if remote.is_moving(self.id(thread))? {
            return Err(TargetError::Running);
        }
        remote.halt()?;
        work(&mut remote.stub, self.id(thread))
    }
}

fn register(id: RegisterId) -> TargetResult<&'static RegisterInfo> {
    REGISTERS.iter().find(|register| register.id == id).ok_or(TargetError::NoSuchRegister)
}

fn offset_of(address: Address) -> TargetResult<u64> {
    match address.space {
        AddressSpace::Global | AddressSpace::Generic => Ok(address.offset),
        _ => Err(TargetError::Memory(address)),
    }
}

impl Target for RemoteHost {
    fn read_memory(
        &self,
        _: Option<Lane>,
        address: Address,
        buffer: &mut [u8],
    ) -> TargetResult<()> {
        self.with_stub(|stub| stub.read_memory(offset_of(address)?, buffer))
    }

    fn write_memory(&self, _: Option<Lane>, address: Address, bytes: &[u8]) -> TargetResult<()> {
        self.with_stub(|stub| stub.write_memory(offset_of(address)?, bytes))
    }

    fn registers(&self, _: ThreadId) -> Vec<RegisterInfo> {
        let layout = &self.remote.borrow().stub.layout;
        REGISTERS
            .iter()
            .filter(|register| layout.parts(&register.name).is_some())
            .cloned()
            .collect()
    }

    fn read_register(&self, thread: ThreadId, id: RegisterId) -> TargetResult<Vec<u8>> {
        let register = register(id)?;
        self.with_thread(thread, |stub, thread| {
            let mut bytes = Vec::new();
            for slot in stub.layout.parts(&register.name).ok_or(TargetError::NoSuchRegister)? {
                bytes.extend(stub.read_slot(thread, slot)?);
            }
            bytes.resize(register.size as usize, 0);
            Ok(bytes)
        })
    }

    fn write_register(&self, thread: ThreadId, id: RegisterId, bytes: &[u8]) -> TargetResult<()> {
        let register = register(id)?;
        self.with_thread(thread, |stub, thread| {
            if id == x86::RIP {
                return stub.set_pc(thread, little_endian(bytes));
            }
            let mut rest = bytes.iter().copied();
            for slot in stub.layout.parts(&register.name).ok_or(TargetError::NoSuchRegister)? {
                let mut part = stub.read_slot(thread, slot)?;
                part.iter_mut().zip(&mut rest).for_each(|(old, new)| *old = new);
                stub.write_slot(thread, slot, &part)?;
            }
            Ok(())
        })
    }

    fn set_breakpoint(&mut self, address: u64, triggers: &[Trigger]) -> TargetResult<()> {
        self.remote.borrow_mut().set_breakpoint(self.process, address, Some(triggers))
    }

    fn remove_breakpoint(&mut self, address: u64) -> TargetResult<()> {
        self.remote.borrow_mut().set_breakpoint(self.process, address, None)
    }

    fn set_watchpoint(&mut self, id: WatchId, watch: &Watch) -> TargetResult<()> {
        self.remote.borrow_mut().set_watch(self.process, id, Some(watch))
    }

    fn remove_watchpoint(&mut self, id: WatchId) -> TargetResult<()> {
        self.remote.borrow_mut().set_watch(self.process, id, None)
    }

    fn resume(&mut self, threads: &[Resume]) -> TargetResult<()> {
        self.remote.borrow_mut().resume(self.process, threads)
    }

    fn stop(&mut self, threads: &[ThreadId]) -> TargetResult<()> {
        self.remote.borrow_mut().stop(threads.iter().map(|&thread| self.id(thread)))
    }
}

impl Host for RemoteHost {
    fn pid(&self) -> u32 {
        self.pid
    }

    fn is_live(&self) -> bool {
        true
    }

    fn is_local(&self) -> bool {
        false
    }

    fn was_started_by_stub(&self) -> bool {
        !self.remote.borrow_mut().process(self.process).was_attached
    }

    fn is_exiting(&self) -> bool {
        false
    }

    fn executable(&self) -> Option<PathBuf> {
        let annex = if self.process == 0 { String::new() } else { format!("{:x}", self.process) };
        let name = self.with_stub(|stub| stub.object("exec-file", &annex)).ok()??;
        Some(wb_sys::text::to_path(&wb_sys::text::from_bytes(&name)))
    }

    fn auxiliary_vector(&self) -> Vec<(u64, u64)> {
        let read = || {
            let bytes =
                self.with_stub(|stub| stub.object("auxv", "")).ok().flatten().unwrap_or_default();
            let pairs =
                bytes.chunks_exact(16).map(|it| (little_endian(&it[..8]), little_endian(&it[8..])));
            pairs.take_while(|(key, _)| *key != 0).collect()
        };
        self.auxiliary_vector.get_or_init(read).clone()
    }

    fn threads(&self) -> Vec<ThreadId> {
        let mut threads: Vec<_> = self.remote.borrow().threads_of(self.process);
        threads.sort_by_key(|id| id.thread != u64::from(self.pid));
        threads.into_iter().map(|id| ThreadId(id.thread)).collect()
    }

    fn thread_name(&self, thread: ThreadId) -> Option<String> {
        self.remote.borrow().threads.get(&self.id(thread))?.name.clone()
    }

    fn signal_info(&self, thread: ThreadId) -> TargetResult<Vec<u8>> {
        self.with_thread(thread, |stub, id| {
            stub.select(id)?;
            let info = stub.object("siginfo", "")?.filter(|info| info.len() >= 128);
            info.ok_or_else(|| crate::failure("Unable to read siginfo"))
        })
    }

    fn set_signal_info(&self, _: ThreadId, _: &[u8]) -> TargetResult<()> {
        Err(TargetError::Unsupported("A remote thread's siginfo cannot be changed.".into()))
    }

    fn take_events(&mut self) -> Vec<HostEvent> {
        let events = std::mem::take(&mut self.remote.borrow_mut().process(self.process).events);
        let convert = |event| match event {
            Event::Forked { thread, child, vfork } => {
                HostEvent::Forked { thread, child: Self::boxed(&self.remote, child), vfork }
            }
            Event::Plain(event) => {
                if matches!(event, HostEvent::Executed) {
                    self.auxiliary_vector.take();
                }
                event
            }
        };
        events.into_iter().map(convert).collect()
    }

    fn save_registers(&self, thread: ThreadId) -> TargetResult<Vec<u8>> {
        self.with_thread(thread, |stub, id| Ok(stub.all_registers(id)?.to_vec()))
    }

    fn restore_registers(&self, thread: ThreadId, saved: &[u8]) -> TargetResult<()> {
        self.with_thread(thread, |stub, id| stub.write_all_registers(id, saved))
    }

    fn set_hardware_breakpoint(&mut self, address: u64, on: bool) -> TargetResult<()> {
        self.remote.borrow_mut().set_hardware_breakpoint(self.process, address, on)
    }

    /// The stub must forget it too, and knows not to write to memory that has gone.
    fn forget_breakpoint(&mut self, address: u64) {
        _ = self.remove_breakpoint(address);
    }

    fn catch_syscalls(&mut self, on: bool) {
        let was_on = std::mem::replace(
            &mut self.remote.borrow_mut().process(self.process).catches_syscalls,
            on,
        );
        if was_on != on {
            // A stub that cannot is refused when it is resumed.
            _ = self.with_stub(|stub| stub.ask(&format!("QCatchSyscalls:{}", u8::from(on))));
        }
    }

    /// Every signal is reported, and the engine passes these on itself.
    fn pass_signals(&mut self, _: &[Signal]) {}

    /// The stub delivers each thread's pending signal.
    fn detach(&mut self, _: &[(ThreadId, Signal)]) -> TargetResult<()> {
        self.remote.borrow_mut().detach(self.process)
    }

    fn kill(&mut self) {
        self.remote.borrow_mut().kill(self.process)
    }
}

impl Drop for RemoteHost {
    fn drop(&mut self) {
        let mut remote = self.remote.borrow_mut();
        let process = remote.process(self.process);
        match (process.is_gone, process.was_attached) {
            (true, _) => {}
            (false, true) => _ = remote.detach(self.process),
            (false, false) => remote.kill(self.process),
        }
        remote.processes.remove(&self.process);
    }
}
