//! Executing one instruction: jumps, moves and accesses to memory.

use wb_target::AddressSpace;

use super::code::{Code, Line};
use super::lane::Lane;
use super::syntax::{Operand, Statement};
use crate::{Flow, SIZE};

/// These order, pace or gather the lanes, and change nothing that one lane can see.
const WITHOUT_EFFECT: [&str; 13] = [
    "NOP",
    "YIELD",
    "NANOSLEEP",
    "BSSY",
    "BSYNC",
    "BREAK",
    "WARPSYNC",
    "MEMBAR",
    "FENCE",
    "ERRBAR",
    "CGAERRBAR",
    "CCTL",
    "DEPBAR",
];
const ACCESS_MODIFIERS: [&str; 26] = [
    "E", "U", "U8", "S8", "U16", "S16", "32", "S32", "64", "128", "STRONG", "CONSTANT", "MMIO",
    "CTA", "SM", "GPU", "SYS", "LU", "ADD", "AND", "OR", "XOR", "EXCH", "CAS", "MIN", "MAX",
];

impl Statement {
    /// In bytes.
    fn size(&self) -> usize {
        let sizes = [("U8", 1), ("S8", 1), ("U16", 2), ("S16", 2), ("64", 8), ("128", 16)];
        sizes.into_iter().find(|(modifier, _)| self.has(modifier)).map_or(4, |(_, size)| size)
    }

    fn word_count(&self) -> u32 {
        self.size().div_ceil(4) as u32
    }

    /// Cuts a value to the size, and extends its sign if that is asked for.
    fn widen(&self, value: u128) -> u128 {
        let spare = 128 - 8 * self.size();
        let is_signed = ["S8", "S16", "S32"].iter().any(|it| self.has(it));
        if is_signed {
            ((value << spare) as i128 >> spare) as u128
        } else {
            value << spare >> spare
        }
    }
}

impl Lane<'_> {
    pub fn step(&mut self, code: &Code) -> Option<()> {
        let pc = self.own.pc;
        let line = code.at(self.own.pc)?;
        let (Line { instruction, origin, .. }, statement) = (line, line.statement.as_ref()?);
        self.own.pc += SIZE;
        if !self.holds(&statement.guard)? {
            return Some(());
        }
        let base = if statement.has("ABS") { 0 } else { *origin };
        self.own.pc = match (instruction.flow(pc), &statement.operands[..]) {
            (Flow::Next, operands) if statement.name == "LEPC" => {
                let [to, rest @ ..] = operands else { return None };
                let address = if let [Operand::Number(offset)] = rest {
                    origin.wrapping_add(*offset)
                } else {
                    pc
                };
                return self.set_words(to, address.into(), 2);
            }
            (Flow::Next, _) => return self.compute(statement),
            // It is taken only where lanes have yet to come together, and both ways lead to the
            // same place.
            (Flow::Branch(_), _) if statement.has("DIV") => return Some(()),
            (Flow::Branch(_), _) if !statement.has_only(&["U"]) => return None,
            (Flow::Branch(_), [condition, _]) if !self.holds(condition)? => return Some(()),
            (Flow::Jump(target) | Flow::Branch(target), _) | (Flow::Call(Some(target)), [_]) => {
                target
            }
            (Flow::Return, [register, Operand::Number(offset)]) => {
                self.pair(register)?.wrapping_add(base).wrapping_add(*offset)
            }
            _ => return None,
        };
        Some(())
    }

    fn compute(&mut self, statement: &Statement) -> Option<()> {
        let name = statement.name.as_str();
        let space = match name {
            "LD" | "ST" | "ATOM" => Some(AddressSpace::Generic),
            "LDG" | "STG" | "ATOMG" | "RED" | "REDG" => Some(AddressSpace::Global),
            "LDS" | "STS" | "ATOMS" => Some(AddressSpace::Local),
            "LDL" | "STL" => Some(AddressSpace::PrivateLane),
            _ => None,
        };
        match (name, &statement.operands[..]) {
            _ if let Some(space) = space => self.access(statement, space),
            _ if WITHOUT_EFFECT.contains(&name) => (!statement.has("COLLECTIVE")).then_some(()),
            // Saving and restoring the state of a gathering point.
            ("BMOV", [Operand::Name(_), _]) => Some(()),
            ("BMOV", [to, Operand::Name(_)]) => self.set(to, 0u32),
            ("CS2R", [to, Operand::Register(None)]) => {
                self.set_words(to, 0, if statement.has("32") { 1 } else { 2 })
            }
            ("MOV" | "UMOV" | "R2UR" | "S2R" | "S2UR" | "LDC" | "ULDC" | "LDCU", [to, from])
                if statement.has_only(&ACCESS_MODIFIERS) =>
            {
                let value = self.words(from, statement.word_count())?;
                self.set_words(to, statement.widen(value), statement.word_count())
            }
            _ => self.calculate(statement),
        }
    }

    fn access(&mut self, statement: &Statement, space: AddressSpace) -> Option<()> {
        let size = statement.size();
        let count = statement.word_count();
        let at = statement.operands.iter().position(|it| matches!(it, Operand::Memory(_)))?;
        if !statement.has_only(&ACCESS_MODIFIERS) {
            return None;
        }
        let address = self.address(&statement.operands[at], space)?;
        let results = &statement.operands[..at];
        let inputs = &statement.operands[at + 1..];
        let mut input =
            |index: usize| Some(statement.widen(self.words(inputs.get(index)?, count)?));
        let first = input(0);
        let second = input(1);
        if statement.name.starts_with("ST") {
            return self.store(address, size, first?);
        }
        let old = statement.widen(self.load(address, size)?);
        if !inputs.is_empty() {
            let value = first?;
            let has = |modifier| statement.has(modifier);
            let new = match () {
                () if has("CAS") => [old, second?][usize::from(old == value)],
                () if has("EXCH") => value,
                () if has("ADD") => old.wrapping_add(value),
                () if has("AND") => old & value,
                () if has("OR") => old | value,
                () if has("XOR") => old ^ value,
                () if has("MIN") => (old as i128).min(value as i128) as u128,
                () if has("MAX") => (old as i128).max(value as i128) as u128,
                () => return None,
            };
            self.store(address, size, new)?;
        }
        match results {
            [] => Some(()),
            [to] | [Operand::Predicate(None), to] => self.set_words(to, old, count),
            _ => None,
        }
    }
}
