//! The host's stack that launched a kernel.

use wb_engine::{LaunchOrigins, ThreadKey};
use wb_faults::Detail;

use crate::style::Style;
use crate::{Debugger, Result};

impl Debugger {
    /// Says whether anything is known.
    pub fn show_launch_origins(&self, origins: &LaunchOrigins, detail: Detail) -> bool {
        let text = wb_faults::origins_text(origins, self.session.engine(), detail);
        for line in text.iter().flat_map(|text| text.lines()) {
            say!(self, "{}", Style::Plain.of(line));
        }
        text.is_some()
    }

    /// Once for each dispatch that the waves are of, and only for the first few.
    pub(crate) fn show_launches_of(&self, waves: impl Iterator<Item = ThreadKey>) {
        const MOST_DISPATCHES: usize = 8;
        let engine = self.session.engine();
        let mut seen = std::collections::HashSet::new();
        let places =
            waves.filter_map(|key| Some((key, engine.thread(key).ok()?.wave.as_ref()?.place?)));
        for (key, place) in places.filter(|(_, it)| seen.insert(it.dispatch)).take(MOST_DISPATCHES)
        {
            let origins = engine.launch_origins(key);
            if !origins.launches.is_empty() {
                let kernel = self.program().outer_function_at(place.kernel_entry);
                let name = kernel.map_or("??".into(), |kernel| kernel.name());
                say!(self, "Dispatch {} is of {}.", place.dispatch, Style::Function.of(name));
                self.show_launch_origins(&origins, Detail::Brief);
            }
        }
    }

    /// `backtrace -launch`.
    pub(super) fn show_launch_stack(&self) -> Result {
        let Some(wave) = self.thread().filter(|thread| thread.is_wave()) else {
            bail!("Only a GPU thread has a launch, and none is selected.");
        };
        if !self.show_launch_origins(&self.session.engine().launch_origins(wave.key), Detail::Full)
        {
            bail!(
                "This kernel's launch was not noted. Launches are noted in a program that wavebreak \
                 has started, and otherwise while \"catch launch\" is set."
            );
        }
        Ok(())
    }
}
