//! A program that is being debugged, whether or not it is running.

use crate::breakpoint::Sites;
use crate::gpu::GpuSide;
use crate::loader::Loader;
use crate::{Change, Engine, Error, Result, ThreadKey};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, HashMap};
use std::ffi::OsString;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use wb_symbols::{Module, Program};
use wb_target::{Gpu, Host, ThreadId};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct InferiorId(pub u32);

impl fmt::Display for InferiorId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// What an inferior passes on to its clones and its children.
#[derive(Clone, Debug, Default)]
pub struct Setup {
    pub arguments: String,
    pub environment: BTreeMap<OsString, OsString>,
    pub directory: String,
    pub terminal: String,
    pub precise_memory: bool,
    pub precise_alu_exceptions: bool,
}

pub struct Inferior {
    pub id: InferiorId,
    pub setup: Setup,
    pub executable: Option<PathBuf>,
    pub program: Program,
    /// The file that stands in for its process.
    pub core_file: Option<PathBuf>,
    /// How its process ended by itself, until it has another.
    pub last_exit: Option<wb_target::Exit>,
    pub(crate) main: Option<Arc<Module>>,
    /// Symbols for code that the dynamic linker does not know of.
    pub(crate) added_symbols: Vec<wb_symbols::LoadedModule>,
    pub(crate) process: Option<Process>,
    pub(crate) last_thread: u64,
    /// A fork added it, rather than the user.
    pub(crate) is_forked: bool,
}

pub(crate) struct Process {
    pub host: Box<dyn Host>,
    pub host_threads: HashMap<ThreadId, ThreadKey>,
    pub gpu: Option<GpuSide>,
    /// The GPU back ends have refused this process, and the user has been told why.
    pub gpu_refused: bool,
    pub loader: Loader,
    pub sites: Sites,
    pub compilations: crate::runtime_compilers::Compilations,
    pub launches: crate::breakpoint::Launches,
    pub api_calls: crate::breakpoint::ApiCalls,
    pub resolver_calls: crate::indirect::ResolverCalls,
    pub attached: bool,
    pub vfork: Option<Vfork>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Vfork {
    /// This child still shares its parent's memory. The parent is let go, or detached, once that
    /// ends.
    Child { parent: InferiorId, detach_parent: bool },
    /// A parent whose child is followed: it must not run yet.
    HeldParent,
}

impl Process {
    pub fn new(host: Box<dyn Host>, attached: bool) -> Self {
        Self {
            host,
            host_threads: HashMap::new(),
            gpu: None,
            gpu_refused: false,
            loader: Loader::default(),
            sites: Sites::default(),
            compilations: Default::default(),
            launches: Default::default(),
            api_calls: Default::default(),
            resolver_calls: Default::default(),
            attached,
            vfork: None,
        }
    }
}

impl Inferior {
    pub fn host(&self) -> Option<&dyn Host> {
        Some(&*self.process.as_ref()?.host)
    }

    pub fn gpu(&self) -> Option<&dyn Gpu> {
        Some(&*self.process.as_ref()?.gpu.as_ref()?.device)
    }

    /// Only of a process on this machine.
    pub fn live_pid(&self) -> Option<u32> {
        self.host().filter(|host| host.is_local()).map(Host::pid)
    }

    pub fn pid(&self) -> Option<u32> {
        self.host().map(Host::pid)
    }

    /// It has a process that can run, as a core file cannot.
    pub fn is_live(&self) -> bool {
        self.host().is_some_and(Host::is_live)
    }

    /// Whether the process's program or one of its libraries has such a section.
    pub fn has_section(&self, name: &str) -> bool {
        self.process.as_ref().is_some_and(|process| process.loader.has_section(name))
    }

    pub fn was_attached(&self) -> bool {
        self.process.as_ref().is_some_and(|process| process.attached)
    }

    /// Why its process must not go on without the debugger.
    pub fn obstacle_to_detach(&self) -> Option<&'static str> {
        self.gpu()?.obstacle_to_detach()
    }

    /// Whether its process is let go when the debugger quits, and not killed.
    pub fn outlives_debugger(&self) -> bool {
        self.was_attached() && self.obstacle_to_detach().is_none()
    }

    /// The agent, multiprocessor and slot of one of its waves.
    pub fn hardware_place(&self, thread: &crate::Thread) -> Option<[u64; 3]> {
        let (multiprocessor, slot) = self.gpu()?.hardware_slot(thread.id)?;
        Some([thread.wave.as_ref()?.agent, multiprocessor.into(), slot.into()])
    }

    /// The inferior whose memory this one still shares, after a vfork.
    pub fn vfork_parent(&self) -> Option<InferiorId> {
        if let Some(Vfork::Child { parent, .. }) = self.process.as_ref()?.vfork {
            Some(parent)
        } else {
            None
        }
    }

    /// The file that was named and the one that the process runs, if they are different programs.
    pub fn mismatched_program(&self) -> Option<(PathBuf, PathBuf)> {
        let host = self.host()?;
        let main = self.main.as_ref()?;
        if crate::process_files::runs(host, main) {
            return None;
        }
        self.executable.clone().zip(host.executable())
    }

    pub fn main_module(&self) -> Option<&Module> {
        self.main.as_deref()
    }
}

impl Engine {
    pub fn inferiors(&self) -> impl Iterator<Item = &Inferior> {
        self.inferiors.values()
    }

    pub(crate) fn inferior_ids(&self) -> Vec<InferiorId> {
        self.inferiors.keys().copied().collect()
    }

    pub fn inferior(&self, id: InferiorId) -> Result<&Inferior> {
        self.inferiors.get(&id).ok_or_else(|| {
            Error::of_kind(crate::ErrorKind::NotFound, format!("Inferior ID {id} not known."))
        })
    }

    pub fn inferior_mut(&mut self, id: InferiorId) -> Result<&mut Inferior> {
        self.inferiors.get_mut(&id).ok_or_else(|| {
            Error::of_kind(crate::ErrorKind::NotFound, format!("Inferior ID {id} not known."))
        })
    }

    pub(crate) fn process(&self, id: InferiorId) -> Result<&Process> {
        self.inferior(id)?.process.as_ref().ok_or_else(Error::not_running)
    }

    pub(crate) fn process_mut(&mut self, id: InferiorId) -> Result<&mut Process> {
        self.inferior_mut(id)?.process.as_mut().ok_or_else(Error::not_running)
    }

    /// Whether ids need their inferior's number.
    pub fn has_several_inferiors(&self) -> bool {
        self.inferiors.keys().any(|id| id.0 != 1)
    }

    pub fn add_inferior(&mut self) -> InferiorId {
        self.last_inferior += 1;
        let id = InferiorId(self.last_inferior);
        let setup = Setup { environment: std::env::vars_os().collect(), ..Setup::default() };
        let program = Program::default();
        self.inferiors.insert(
            id,
            Inferior {
                id,
                setup,
                executable: None,
                core_file: None,
                program,
                main: None,
                added_symbols: Vec::new(),
                process: None,
                last_thread: 0,
                is_forked: false,
                last_exit: None,
            },
        );
        self.tell(Change::InferiorAdded(id));
        id
    }

    /// A new inferior with the same program and setup, and no process.
    pub fn clone_inferior(&mut self, original: InferiorId) -> Result<InferiorId> {
        let original = self.inferior(original)?;
        let setup = original.setup.clone();
        let executable = original.executable.clone();
        let main = original.main.clone();
        let id = self.add_inferior();
        let inferior = self.inferior_mut(id)?;
        inferior.setup = setup;
        inferior.executable = executable;
        inferior.main = main;
        self.reset_program(id);
        Ok(id)
    }

    pub fn remove_inferior(&mut self, id: InferiorId) -> Result {
        if self.inferior(id)?.process.is_some() {
            return Err(Error::new(format!("Can not remove active inferior {id}.")));
        }
        self.inferiors.remove(&id);
        self.tell(Change::InferiorRemoved(id));
        self.forget_inferior_in_breakpoints(id);
        Ok(())
    }
}
