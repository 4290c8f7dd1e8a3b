//! Reading and writing core files.

use crate::arguments::file_name;
use crate::style::Style;
use crate::table::{Class, Complete, Table};
use crate::{Debugger, Result};
use std::path::{Path, PathBuf};
use wb_engine::{Scope, signals};

pub fn register(table: &mut Table) {
    table.class = Class::Files;
    table
        .add(
            "core-file",
            core_file,
            "Look at a core file, or with no name close it.\nUsage: core-file [FILE]",
        )
        .complete(Complete::File)
        .once();
    table.add(
        "target native",
        |it, _| Ok(say!(it, "Done.  Use the \"run\" command to start a process.")),
        "Debug processes of this machine, which is always so. Editors send it.",
    );
    table
        .add(
            "target core",
            target_core,
            "The same as \"core-file\", which can also take a GPU's own dump of the same process.\n\
             Usage: target core CORE [DUMP]",
        )
        .complete(Complete::File)
        .once();
    table
        .add("target cudacore", core_file, "The same as \"core-file\", in cuda-gdb's spelling.")
        .complete(Complete::File)
        .once();
    table
        .add(
            "generate-core-file",
            generate,
            "Save a core file with the state of the process and of its GPU waves.\n\
             Usage: generate-core-file [FILE]\nThe default is core.PID.",
        )
        .alias(&["gcore"])
        .complete(Complete::File)
        .once();
}

fn core_file(debugger: &mut Debugger, name: &str) -> Result {
    if !name.is_empty() {
        return debugger.open_core(&file_name(name));
    }
    if debugger.inferior().host().is_some_and(|host| !host.is_live()) {
        debugger.engine.kill(debugger.scope.inferior)?;
    }
    if debugger.is_typed() {
        say!(debugger, "No core file now.");
    }
    Ok(())
}

fn target_core(debugger: &mut Debugger, names: &str) -> Result {
    match names.split_once(' ') {
        Some((core, dump)) if !file_name(names).exists() && file_name(core).exists() => {
            debugger.open_core(&file_name(core))?;
            debugger.open_core(&file_name(dump.trim()))
        }
        _ => core_file(debugger, names),
    }
}

/// Where the state goes of a GPU whose driver has a format of its own.
fn dump_beside(core: &Path) -> PathBuf {
    core.with_added_extension("gpu")
}

impl Debugger {
    /// The core will name the selected thread as the one that got `signal`.
    pub fn write_core(&self, path: &Path, signal: Option<wb_target::Signal>) -> Result {
        let inferior = self.inferior();
        let (Some(host), Some(thread)) =
            (inferior.host().filter(|host| host.is_live()), self.thread())
        else {
            bail!("You can't do that without a process to debug.");
        };
        if self.engine.threads_of(inferior.id).any(|thread| thread.is_running()) {
            bail!("Some threads are running; stop them all first, with \"interrupt -a\".");
        }
        let dump = dump_beside(path);
        let dumped = inferior.gpu().and_then(|gpu| gpu.write_dump(&dump));
        match &dumped {
            Some(Ok(())) => {
                say!(self, "Saved the GPU's state in {}", Style::File.of(dump.display()))
            }
            Some(Err(error)) => {
                warning!(self, "The core file holds only the host's state. {error}")
            }
            None => {}
        }
        let libraries =
            inferior.libraries().filter(|library| library.loaded.module.arch().is_gpu());
        let code = libraries.take_while(|_| dumped.is_none());
        let code: Vec<(&str, u64, &[u8])> = code
            .map(|it| (it.name.as_str(), it.loaded.bias, &it.loaded.module.image()[..]))
            .collect();
        let selection = wb_corefile::Selection {
            thread: thread.id,
            is_wave: thread.is_wave(),
            lane: self.scope.lane,
            signal,
        };
        let (name, start) = (path.display().to_string(), std::time::Instant::now());
        let _task = wb_symbols::progress::Task::begin(move || {
            format!("Writing {name}: {} s", start.elapsed().as_secs())
        });
        Ok(wb_corefile::write(
            path,
            host,
            inferior.gpu().filter(|_| !code.is_empty()),
            &code,
            &selection,
        )?)
    }

    /// Opens a core file, or a GPU's own dump. A dump is added to a core file that has no GPU's state.
    pub fn open_core(&mut self, path: &Path) -> Result {
        if self.open_gpu_dump(path)? {
            return Ok(());
        }
        self.open_host_core(path)?;
        if self.inferior().gpu().is_none() {
            self.open_gpu_dump(&dump_beside(path))?;
        }
        Ok(())
    }

    /// Gives false if the file is no such dump.
    fn open_gpu_dump(&mut self, path: &Path) -> Result<bool> {
        let (inferior, id) = (self.inferior(), self.scope.inferior);
        let with_core = inferior.core_file.is_some() && inferior.gpu().is_none();
        let Some(gpu) = self.engine.open_gpu_dump(id, path, with_core).transpose()? else {
            return Ok(false);
        };
        if !with_core {
            self.give_up_process()?;
        }
        self.engine.adopt_gpu_dump(id, gpu, wb_corefile::no_host(path)?)?;
        self.inferior_mut().core_file.get_or_insert(std::path::absolute(path)?);
        let has_faulted = self.engine.is_stop_due();
        self.show_events();
        if !has_faulted && let Some(wave) = self.engine.running_wave(id) {
            self.switch_to(self.engine.scope_of(wave))?;
        }
        Ok(true)
    }

    fn open_host_core(&mut self, path: &Path) -> Result {
        let core = wb_corefile::open(path)?;
        self.give_up_process()?;
        core.warnings.iter().for_each(|warning| warning!(self, "{warning}"));
        let id = self.scope.inferior;
        let first = self.engine.adopt_core(id, core.host, core.gpu)?;
        self.inferior_mut().core_file = Some(std::path::absolute(path)?);
        self.show_events();
        let selected = core.wave.and_then(|(wave, lane)| {
            Some((self.engine.threads_of(id).find(|it| it.is_wave() && it.id == wave)?, lane))
        });
        self.scope = selected.map_or(Scope::of_lane(first, 0), |(wave, lane)| {
            Scope::of_lane(wave.key, lane.min(wave.used_lanes()))
        });
        say!(self, "Core was generated by `{}'.", Style::Plain.of(&core.command_line));
        match (core.signal, selected) {
            (Some(signal), Some((wave, _))) => {
                say!(
                    self,
                    "Thread {} ({}) stopped because of {}.",
                    self.engine.thread_id_text(wave.key),
                    wave.label(),
                    signals::name(signal)
                );
            }
            (Some(signal), None) => say!(
                self,
                "Program terminated with signal {}, {}.",
                signals::name(signal),
                signals::description(signal)
            ),
            (None, _) => {}
        }
        self.engine.set_integer("_exitsignal", core.signal.map(i64::from));
        self.engine.thread_mut(self.scope.thread.unwrap_or(first))?.lane = self.scope.lane;
        self.show_frame(true)?;
        if self.engine.threads_of(id).count() > 1 { self.execute("thread") } else { Ok(()) }
    }
}

fn generate(debugger: &mut Debugger, name: &str) -> Result {
    let default = || format!("core.{}", debugger.inferior().pid().unwrap_or(0)).into();
    let path = if name.is_empty() { default() } else { file_name(name) };
    debugger.write_core(&path, debugger.thread().and_then(|thread| thread.pending_signal()))?;
    say!(debugger, "Saved corefile {}", Style::File.of(path.display()));
    Ok(())
}
