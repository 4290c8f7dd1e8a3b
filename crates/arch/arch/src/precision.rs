//! What an AMD card reports late unless it is asked not to, and ROCgdb's words for that.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Precision {
    Memory,
    Arithmetic,
}

impl Precision {
    pub const LATE_WATCHPOINT: &str = "Warning: precise memory signal reporting is not enabled, \
                                       watchpoint stop\nlocation may not be accurate.  See \"show \
                                       amdgpu precise-memory\".";

    /// The start of a sentence about the setting.
    pub fn title(self) -> &'static str {
        match self {
            Self::Memory => "AMDGPU precise memory access reporting",
            Self::Arithmetic => "AMDGPU precise ALU exceptions reporting",
        }
    }

    pub fn late_fault_warning(self) -> &'static str {
        match self {
            Self::Memory => {
                "Warning: precise memory violation signal reporting is not enabled, \
                 reported\nlocation may not be accurate.  See \"show amdgpu precise-memory\"."
            }
            Self::Arithmetic => {
                "Warning: precise ALU exception reporting is not enabled, reported location\nmay \
                 not be accurate.  See \"show amdgpu precise-alu-exceptions\"."
            }
        }
    }
}
