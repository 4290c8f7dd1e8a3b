//! Reading and writing core files, and the dumps of GPUs whose driver has a format of its own.

use crate::{Attached, Result, Session};
use serde::{Deserialize, Serialize};
use std::path::{Path, PathBuf};
use wb_engine::{Selection, ThreadKey};
use wb_target::{Gpu, Signal};

enum Contents {
    Host(wb_corefile::Core),
    /// With whether it is added to the core file that is open.
    Dump(Box<dyn Gpu>, bool),
}

/// A file that has been read, and has changed nothing yet.
pub struct CoreFile {
    path: PathBuf,
    contents: Contents,
}

impl CoreFile {
    pub fn replaces_process(&self) -> bool {
        !matches!(self.contents, Contents::Dump(_, true))
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum OpenedCore {
    Host {
        command_line: String,
        signal: Option<Signal>,
        /// The wave that was selected when it was written, and is again.
        wave: Option<ThreadKey>,
    },
    Dump(Attached),
}

fn dump_beside(core: &Path) -> PathBuf {
    core.with_added_extension("gpu")
}

impl Session {
    pub fn read_core(&self, path: &Path) -> Result<CoreFile> {
        if let Some(dump) = self.read_dump(path)? {
            return Ok(dump);
        }
        let inferior = self.inferior();
        let code = inferior.program_file().into_iter().flat_map(|file| file.device_modules());
        let surroundings = wb_corefile::Surroundings {
            open_core: inferior.core_file.as_deref(),
            program_code: code.map(|module| &module.image()[..]).collect(),
        };
        Ok(CoreFile {
            path: std::path::absolute(path)?,
            contents: Contents::Host(wb_corefile::open(path, &surroundings)?),
        })
    }

    /// The dump that was written with the core file that is open, if that has no GPU's state.
    pub fn read_dump_beside_core(&self) -> Result<Option<CoreFile>> {
        match (&self.inferior().core_file, self.inferior().gpu()) {
            (Some(core), None) => self.read_dump(&dump_beside(core)),
            _ => Ok(None),
        }
    }

    fn read_dump(&self, path: &Path) -> Result<Option<CoreFile>> {
        let inferior = self.inferior();
        let joins_core = inferior.core_file.is_some() && inferior.gpu().is_none();
        let Some(gpu) = self.engine.open_gpu_dump(inferior.id, path, joins_core) else {
            return Ok(None);
        };
        Ok(Some(CoreFile {
            path: std::path::absolute(path)?,
            contents: Contents::Dump(gpu?, joins_core),
        }))
    }

    pub fn open_core(&mut self, file: CoreFile) -> Result<OpenedCore> {
        if file.replaces_process() {
            self.give_up_process()?;
            self.lane_in_dump = None;
        }
        let opened = match file.contents {
            Contents::Host(core) => self.open_host_core(core)?,
            Contents::Dump(gpu, _) => OpenedCore::Dump(self.open_dump(gpu, &file.path)?),
        };
        self.engine.inferior_mut(self.selection.inferior)?.core_file.get_or_insert(file.path);
        Ok(opened)
    }

    fn open_dump(&mut self, gpu: Box<dyn Gpu>, path: &Path) -> Result<Attached> {
        let id = self.selection.inferior;
        self.engine.adopt_gpu_dump(id, gpu, wb_corefile::no_host(path)?)?;
        if self.engine.is_stop_due() {
            return Ok(Attached::Faulted);
        }
        let saved = self.lane_in_dump.take().and_then(|wanted @ [.., lane]| {
            let mut lanes =
                self.engine.threads_of(id).map(|it| Selection::of_lane(it.key, lane as u32 % 64));
            lanes.find(|&selection| self.place_in_dump(selection) == Some(wanted))
        });
        if let Some(selection) = saved {
            self.select_lane(selection)?;
            return Ok(Attached::Wave);
        }
        let Some(wave) = self.engine.running_wave(id) else { return Ok(Attached::HostThread) };
        self.selection = self.engine.selection_of(wave);
        Ok(Attached::Wave)
    }

    fn place_in_dump(&self, selection: Selection) -> Option<wb_corefile::LaneInDump> {
        let thread = self.engine.thread(selection.thread?).ok()?;
        let [agent, multiprocessor, slot] = self.inferior().hardware_place(thread)?;
        Some([agent, multiprocessor, slot, selection.lane.into()])
    }

    fn open_host_core(&mut self, core: wb_corefile::Core) -> Result<OpenedCore> {
        core.warnings.iter().for_each(|warning| self.warn(warning));
        self.lane_in_dump = core.lane_in_dump;
        let id = self.selection.inferior;
        let first = match core.gpu {
            Some(gpu) if core.host.threads().is_empty() => {
                self.engine.adopt_gpu_dump(id, gpu, core.host)?;
                None
            }
            gpu => Some(Selection::of_lane(self.engine.adopt_core(id, core.host, gpu)?, 0)),
        };
        let in_wave = core.wave.and_then(|(wave, lane)| {
            let thread = self.engine.threads_of(id).find(|it| it.is_wave() && it.id == wave)?;
            Some(Selection::of_lane(thread.key, lane.min(thread.used_lanes())))
        });
        let Some(selection) = in_wave.or(first) else {
            return Ok(OpenedCore::Dump(Attached::HostThread));
        };
        self.select_lane(selection)?;
        self.set_integer("_exitsignal", core.signal.map(i64::from));
        Ok(OpenedCore::Host {
            command_line: core.command_line,
            signal: core.signal,
            wave: in_wave.and_then(|it| it.thread),
        })
    }

    /// The core will name the selected thread as the one that got `signal`. Gives the GPU's own
    /// dump, if its driver writes one, or why that failed.
    pub fn write_core(
        &self,
        path: &Path,
        signal: Option<Signal>,
    ) -> Result<Option<Result<PathBuf>>> {
        let inferior = self.inferior();
        let (Some(host), Some(thread)) =
            (inferior.host().filter(|host| host.is_live()), self.thread())
        else {
            bail!("You can't do that without a process to debug.");
        };
        if !host.is_local() {
            bail!("A core file cannot be written of a stub's process.");
        }
        if self.engine.threads_of(inferior.id).any(|thread| thread.is_running()) {
            bail!("Some threads are running; stop them all first, with \"interrupt -a\".");
        }
        let dump = dump_beside(path);
        let dumped = inferior.gpu().and_then(|gpu| gpu.write_dump(&dump));
        let mut code: Vec<(&str, u64, &[u8])> = Vec::new();
        if dumped.is_none() {
            let objects =
                inferior.libraries().filter(|library| library.loaded.module.arch().is_gpu());
            code.extend(
                objects.map(|it| (it.name.as_str(), it.loaded.bias, &it.loaded.module.image()[..])),
            );
        }
        let selection = wb_corefile::OpeningThread {
            thread: thread.id,
            is_wave: thread.is_wave(),
            lane: self.selection.lane,
            lane_in_dump: dumped.as_ref().and(self.place_in_dump(self.selection)),
            signal,
        };
        let name = path.display().to_string();
        let start = std::time::Instant::now();
        let _task = wb_symbols::progress::Task::begin(move || {
            format!("Writing {name}: {} s", start.elapsed().as_secs())
        });
        let gpu = if code.is_empty() { None } else { inferior.gpu() };
        wb_corefile::write(path, host, gpu, &code, &selection)?;
        Ok(dumped.map(|result| result.map(|()| dump).map_err(Into::into)))
    }
}
