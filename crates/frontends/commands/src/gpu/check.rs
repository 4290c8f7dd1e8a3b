//! The simulator's checks: turning them and shuffling on.

use crate::Debugger;
use crate::settings::Field;
use crate::table::Table;
use std::ffi::OsStr;
use wb_engine::Setup;
use wb_simulated::SEED_VARIABLE;
use wb_target::{FindingKind, FindingKinds};

// The simulated device reads this when the program starts.

pub fn register(table: &mut Table) {
    table.setting(
        "gpu check",
        Field::Choice {
            words: &["off", "on", "nan"],
            get: |it| {
                kinds(it).map_or(0, |kinds| 1 + usize::from(kinds.contains(FindingKind::NotFinite)))
            },
            set: |it, index| {
                let plain = kinds(it).unwrap_or_default().without(FindingKind::NotFinite);
                let choices = [None, Some(plain), Some(plain.with(FindingKind::NotFinite))];
                change_setup(it, |setup| set_checks(setup, choices[index]))
            },
        },
        "Checking of GPU code is {}.",
        "whether the simulator stops at stray accesses, races, use of unwritten memory and \
         partial barriers.\nWith \"nan\" it also stops where a NaN or an infinity that arithmetic \
         has made is stored.",
    );
    table.setting(
        "gpu finding-kinds",
        Field::Custom {
            get: |it| kinds(it).map_or("none".into(), FindingKinds::list),
            set: |it, text| match FindingKinds::from_list(text) {
                Ok(kinds) => change_setup(it, |setup| set_checks(setup, Some(kinds))),
                Err(word) => {
                    let all = FindingKind::all().collect::<FindingKinds>().list();
                    bail!("\"{word}\" is not \"default\", \"all\" or one of {all}.")
                }
            },
        },
        "The kinds of bug that are looked for are {}.",
        "the kinds of bug that the simulator looks for, such as \"default,leak\". This turns the \
         checks on.",
    );
    table.setting(
        "gpu seed",
        Field::Custom {
            get: |it| variable(it, SEED_VARIABLE).unwrap_or("off".into()),
            set: |it, text| {
                let seed = text.parse::<u64>().ok();
                if seed.is_none() && text != "off" {
                    bail!("The seed must be a whole number from 0 to {}, or \"off\".", u64::MAX);
                }
                change_setup(it, |setup| set_seed(setup, seed))
            },
        },
        "The seed for the order of waves is {}.",
        "the seed by which the simulator shuffles the order of waves, or \"off\".",
    );
}

fn variable(debugger: &Debugger, name: &str) -> Option<String> {
    debugger
        .inferior()
        .setup
        .environment
        .get(OsStr::new(name))
        .map(|value| value.to_string_lossy().into_owned())
}

fn change_setup(debugger: &mut Debugger, change: impl FnOnce(&mut Setup)) -> crate::Result {
    change(debugger.session.setup_mut());
    if debugger.inferior().is_live() {
        say!(debugger, "This takes effect when the program is next run.");
    }
    Ok(())
}

fn set_variable(setup: &mut Setup, name: &str, value: Option<&str>) {
    match value {
        Some(value) => setup.environment.insert(name.into(), value.into()),
        None => setup.environment.remove(OsStr::new(name)),
    };
}

fn kinds(debugger: &Debugger) -> Option<FindingKinds> {
    FindingKinds::from_list(&variable(debugger, FindingKinds::VARIABLE)?).ok()
}

/// `None` turns the checks off.
fn set_checks(setup: &mut Setup, kinds: Option<FindingKinds>) {
    set_variable(setup, FindingKinds::VARIABLE, kinds.map(FindingKinds::list).as_deref());
}

fn set_seed(setup: &mut Setup, seed: Option<u64>) {
    set_variable(setup, SEED_VARIABLE, seed.map(|seed| seed.to_string()).as_deref());
}
