//! The integer arithmetic, logic and comparisons that addresses and a loop's conditions are made
//! of.

use std::cmp::Ordering;

use super::lane::Lane;
use super::syntax::{Operand, Statement};

/// Each bit is the one of `table` that the three inputs' bits select.
fn look_up([a, b, c]: [u32; 3], table: u32) -> u32 {
    let term = |row: u32| {
        [(a, 4), (b, 2), (c, 1)].map(|(input, bit)| if row & bit == 0 { !input } else { input })
    };
    (0..8).filter(|row| table >> row & 1 == 1).map(term).fold(0, |all, [a, b, c]| all | a & b & c)
}

/// `order` is `None` if one side is a NaN.
fn compare(relation: &str, order: Option<Ordering>) -> Option<bool> {
    let Some(order) = order else { return Some(relation.ends_with('U')) };
    Some(match relation.trim_end_matches('U') {
        "EQ" => order.is_eq(),
        "NE" => order.is_ne(),
        "LT" => order.is_lt(),
        "LE" => order.is_le(),
        "GT" => order.is_gt(),
        "GE" => order.is_ge(),
        _ => return None,
    })
}

/// The bits of a half-precision number that is not negative.
fn half_bits(operand: &Operand) -> Option<u32> {
    let &Operand::Float(value @ 0.0..65536.0) = operand else { return None };
    let is_normal = value >= 2f32.powi(-14);
    Some(if is_normal {
        (value.to_bits() >> 13) - (112 << 10)
    } else {
        (value * 2f32.powi(24)) as u32
    })
}

impl Lane<'_> {
    fn three(&mut self, operands: [&Operand; 3]) -> Option<[u32; 3]> {
        Some([self.word(operands[0])?, self.word(operands[1])?, self.word(operands[2])?])
    }

    /// With the sign that the statement asks for.
    fn integer(&mut self, statement: &Statement, operand: &Operand) -> Option<i128> {
        Some(match () {
            () if statement.has("U64") => self.pair(operand)?.into(),
            () if statement.has("S64") => (self.pair(operand)? as i64).into(),
            () if statement.has("U32") => self.word(operand)?.into(),
            () => (self.word(operand)? as i32).into(),
        })
    }

    /// Adds the words and carries of `terms` to `sum`, and stores the result and its own carries.
    fn add(
        &mut self,
        to: &Operand,
        carries: &[Operand],
        mut sum: u64,
        terms: &[Operand],
    ) -> Option<()> {
        for term in terms {
            sum += match term {
                Operand::Negated(inner) => u64::from(!self.word(inner)?) + 1,
                _ => self.word(term)?.into(),
            };
        }
        (0..).zip(carries).try_for_each(|(rank, carry)| self.set(carry, sum >> 32 > rank))?;
        self.set(to, sum as u32)
    }

    fn set_comparison(&mut self, statement: &Statement, order: Option<Ordering>) -> Option<()> {
        let [to, opposite, _, _, other, low_half @ ..] = &statement.operands[..] else {
            return None;
        };
        let holds = match low_half {
            [low_half] if order == Some(Ordering::Equal) => self.holds(low_half)?,
            _ => compare(statement.first_modifier(), order)?,
        };
        let other = self.holds(other)?;
        let combine = |holds: bool| match () {
            () if statement.has("OR") => holds | other,
            () if statement.has("XOR") => holds ^ other,
            () => holds & other,
        };
        self.set(to, combine(holds)).and(self.set(opposite, combine(!holds)))
    }

    pub fn calculate(&mut self, statement: &Statement) -> Option<()> {
        let has = |modifier| statement.has(modifier);
        let only = |known| statement.has_only(known);
        let (to, rest) = statement.operands.split_first()?;
        let (carries, inputs) =
            rest.split_at(rest.iter().take_while(|it| matches!(it, Operand::Predicate(_))).count());
        let has_no_carries = carries.iter().all(|it| *it == Operand::Predicate(None));
        // The uniform registers have their own copy of each instruction.
        let value = match (statement.name.strip_prefix('U').unwrap_or(&statement.name), inputs) {
            ("IADD3" | "IADD" | "VIADD", _) if only(&["X"]) => {
                return self.add(to, carries, 0, inputs);
            }
            ("IADD3" | "IADD", _) if only(&["64"]) && has_no_carries => {
                let sum = inputs
                    .iter()
                    .try_fold(0u64, |sum, term| Some(sum.wrapping_add(self.pair(term)?)))?;
                return self.set_words(to, sum.into(), 2);
            }
            ("IMAD", [a, b, c])
                if (has("WIDE") || has("HI"))
                    && only(&["WIDE", "HI", "U32"])
                    && carries.is_empty() =>
            {
                let sum = self.integer(statement, a)? * self.integer(statement, b)?
                    + i128::from(self.pair(c)?);
                return if has("HI") {
                    self.set(to, (sum >> 32) as u32)
                } else {
                    self.set_words(to, sum as u128, 2)
                };
            }
            ("IMAD", [a, b, terms @ ..]) if only(&["MOV", "SHL", "IADD", "U32", "X"]) => {
                let product = self.word(a)?.wrapping_mul(self.word(b)?);
                return self.add(to, carries, product.into(), terms);
            }
            ("LEA", [a, b, rest @ ..]) if only(&["HI", "X", "SX32"]) => {
                let (high, rest) =
                    if has("HI") && !has("SX32") { rest.split_at(1) } else { rest.split_at(0) };
                let (low, (shift, carry)) = (self.word(a)?, rest.split_first()?);
                let high =
                    high.first().map_or(Some((low as i32 >> 31) as u32), |high| self.word(high))?;
                let shifted = (u64::from(high) << 32 | u64::from(low)) << (self.word(shift)? & 31);
                let part = if has("HI") { shifted >> 32 } else { shifted & 0xffff_ffff };
                // How a negated operand carries is not known.
                let is_plain = !matches!(a, Operand::Negated(_) | Operand::Inverted(_));
                let terms = (is_plain || carries.is_empty() && !has("HI"))
                    .then(|| [std::slice::from_ref(b), carry].concat())?;
                return self.add(to, carries, part, &terms);
            }
            ("SHF", [low, shift, high])
                if only(&["L", "R", "W", "U32", "S32", "U64", "S64", "HI"]) =>
            {
                let ([low, shift, high], bits) = (
                    self.three([low, shift, high])?,
                    if has("U64") || has("S64") { 64 } else { 32 },
                );
                let high =
                    if has("S32") || has("S64") { i128::from(high as i32) } else { high.into() };
                let both = high << 32 | i128::from(low);
                let shift = if has("W") { shift % bits } else { shift.min(bits) };
                (if has("L") { both << shift } else { both >> shift }
                    >> if has("HI") { 32 } else { 0 }) as u32
            }
            ("LOP3", [a, b, c, table, _]) => look_up(self.three([a, b, c])?, self.word(table)?),
            ("LOP3", [result, a, b, c, table, other]) => {
                let value = look_up(self.three([a, b, c])?, self.word(table)?);
                self.set(result, value)?;
                u32::from(value != 0) | self.word(other)?
            }
            ("PLOP3", _) if let [second, a, b, c, table, second_table] = rest => {
                let inputs = self.three([a, b, c])?;
                let tables = [self.word(table)?, self.word(second_table)?];
                self.set(second, look_up(inputs, tables[1]) & 1)?;
                look_up(inputs, tables[0]) & 1
            }
            ("ISETP", [a, b, ..]) => {
                let order = self.integer(statement, a)?.cmp(&self.integer(statement, b)?);
                return self.set_comparison(statement, Some(order));
            }
            ("FSETP", [a, b, _]) if ![a, b].iter().any(|it| matches!(it, Operand::Negated(_))) => {
                let order =
                    f32::from_bits(self.word(a)?).partial_cmp(&f32::from_bits(self.word(b)?));
                return self.set_comparison(statement, order);
            }
            ("SEL", [a, b, which]) if only(&["64"]) => {
                let chosen = if self.holds(which)? { a } else { b };
                let count = if has("64") { 2 } else { 1 };
                return self
                    .words(chosen, count)
                    .and_then(|value| self.set_words(to, value, count));
            }
            // The active lanes, of which the copy is the only one.
            ("VOTE" | "VOTEU", []) if only(&["ANY"]) && has_no_carries && carries.len() == 2 => {
                1 << self.word(&Operand::Name("SR_LANEID".into()))?
            }
            ("IMNMX" | "VIMNMX", [a, b, is_minimum]) if only(&["U32", "S32"]) && has_no_carries => {
                let a = self.integer(statement, a)?;
                let b = self.integer(statement, b)?;
                (if self.holds(is_minimum)? { a.min(b) } else { a.max(b) }) as u32
            }
            ("IABS", [a]) => (self.word(a)? as i32).unsigned_abs(),
            ("PRMT", [a, selector, b]) if only(&[]) => {
                let [a, selector, b] = self.three([a, selector, b])?;
                let bytes = (u64::from(b) << 32 | u64::from(a)).to_le_bytes();
                u32::from_le_bytes([0, 4, 8, 12].map(|at| selector >> at).map(|choice| {
                    let byte = bytes[choice as usize & 7];
                    if choice & 8 == 0 { byte } else { (byte as i8 >> 7) as u8 }
                }))
            }
            // The compiler's way to load a constant while the integer unit is busy.
            ("HFMA2", [Operand::Negated(_), Operand::Register(None), high, low])
                if only(&["MMA"]) =>
            {
                half_bits(high)? << 16 | half_bits(low)?
            }
            // Integer division starts from this estimate, and corrects its rounding.
            ("I2F", [a]) if has("RP") && only(&["U32", "RP"]) => {
                (self.integer(statement, a)? as f32).to_bits()
            }
            ("MUFU", [a @ Operand::Register(_)]) if only(&["RCP"]) => {
                f32::from_bits(self.word(a)?).recip().to_bits()
            }
            ("F2I", [a @ Operand::Register(_)])
                if has("U32") && only(&["FTZ", "U32", "TRUNC", "NTZ"]) =>
            {
                f32::from_bits(self.word(a)?) as u32
            }
            _ => return None,
        };
        self.set(to, value)
    }
}
