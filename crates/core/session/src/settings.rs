//! The settings that outlast a request. Call [`Session::settings_changed`] after changing one.

use crate::{Direction, Result, Session};
use std::collections::HashMap;
use std::ffi::OsString;
use std::path::PathBuf;
use wb_engine::signals::SignalTable;
use wb_engine::skip::Skips;
use wb_engine::{Settings, Setup};
use wb_expr::PrintOptions;

impl Session {
    pub fn settings_mut(&mut self) -> &mut Settings {
        &mut self.engine.settings
    }

    pub fn print_options_mut(&mut self) -> &mut PrintOptions {
        &mut self.engine.values.options
    }

    pub fn signals_mut(&mut self) -> &mut SignalTable {
        &mut self.engine.signals
    }

    pub fn skips_mut(&mut self) -> &mut Skips {
        &mut self.engine.skips
    }

    pub fn syntax_mut(&mut self) -> &mut wb_arch::Syntax {
        &mut self.disassembler.syntax
    }

    /// What the selected inferior is started with.
    pub fn setup_mut(&mut self) -> &mut Setup {
        let inferior = self.engine.inferior_mut(self.selection.inferior);
        &mut inferior.expect("the selected inferior cannot be removed").setup
    }

    pub fn settings_changed(&mut self) {
        self.engine.settings_changed();
        self.leave_lost_frame();
    }

    /// Passes the selected inferior's precision settings to its GPU.
    pub fn apply_gpu_settings(&mut self) {
        self.engine.apply_gpu_settings(self.selection.inferior);
    }

    /// Changing the mode stops whatever is running.
    pub fn set_non_stop(&mut self, on: bool) -> Result {
        self.engine.set_non_stop(on)
    }

    pub fn direction(&self) -> Direction {
        self.direction
    }

    pub fn set_direction(&mut self, direction: Direction) -> Result {
        if direction == Direction::Backward && !self.engine.is_recording(self.selection.inferior) {
            bail!("Target does not support this operation without a recording: use \"record\".");
        }
        self.direction = direction;
        Ok(())
    }

    /// A front end's settings as text, for `$_gdb_setting`.
    pub fn publish_settings(&mut self, settings: HashMap<String, String>) {
        self.engine.values.settings = settings;
    }

    /// Puts directories first in the program's `PATH`, and gives all of that.
    pub fn prepend_to_path(&mut self, added: &[PathBuf]) -> Result<OsString> {
        let path = self.setup_mut().environment.entry("PATH".into()).or_default();
        let kept: Vec<_> = std::env::split_paths(path).filter(|old| !added.contains(old)).collect();
        match std::env::join_paths(added.iter().chain(&kept)) {
            Ok(joined) => *path = joined,
            Err(error) => bail!("{error}"),
        }
        Ok(path.clone())
    }
}
