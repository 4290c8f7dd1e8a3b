//! The test programs that come with AMD's libraries, cut down to an even sample of their cases.

use std::path::{Path, PathBuf};

use crate::shell::Result;

pub struct OwnTests {
    /// Under `/usr/libexec/rocm`.
    program: &'static str,
    filter: &'static str,
    cases: Cases,
    /// A prime, so that the sample does not fall in step with the loops that make the cases.
    one_in: usize,
}

enum Cases {
    InProgram,
    /// Records in a file under `/usr/share`. The program reads all of them for each suite, which
    /// takes many minutes, so it is given a shorter file.
    Records {
        file: &'static str,
        /// Ends the header, which is a name of the same length, one record and this.
        trailer: &'static [u8],
        /// The variable that names the file's directory, if `--data` does not work.
        variable: Option<&'static str>,
    },
}

const QUICK: &str = "*quick*:*smoke*:-*known_bug*";

pub const ROCBLAS: OwnTests = OwnTests {
    program: "librocblas5-tests/rocblas-test",
    filter: QUICK,
    cases: Cases::Records {
        file: "librocblas5-tests/data/rocblas_gtest.data",
        trailer: b"ROCblas\0",
        variable: None,
    },
    one_in: 101,
};

pub const HIPBLASLT: OwnTests = OwnTests {
    program: "libhipblaslt1-tests/hipblaslt-test",
    filter: QUICK,
    cases: Cases::Records {
        file: "hipblaslt/1.1.0/test/hipblaslt_gtest.data",
        trailer: b"HIPblaslT\0",
        variable: None,
    },
    one_in: 53,
};

pub const ROCSPARSE: OwnTests = OwnTests {
    program: "librocsparse1-tests/rocsparse-test",
    filter: QUICK,
    cases: Cases::Records {
        file: "librocsparse1-tests/data/rocsparse_test.data",
        trailer: b"ROCsparse\0",
        variable: Some("ROCSPARSE_CLIENTS_TEST_DATA_DIR"),
    },
    one_in: 101,
};

pub const ROCSOLVER: OwnTests = OwnTests {
    program: "librocsolver0-tests/rocsolver-test",
    // Debian leaves out the matrices of these cases.
    filter: "checkin*:-*CSRRF*",
    cases: Cases::InProgram,
    one_in: 97,
};

/// GoogleTest's count of what passed, unless that is nothing.
pub fn is_tally(line: &str) -> bool {
    line.strip_prefix("[  PASSED  ] ").is_some_and(|count| !count.starts_with('0'))
}

impl OwnTests {
    /// Writes the sample to `directory`, and gives the command that runs it in `root`.
    pub fn prepare(&self, root: &Path, directory: &Path) -> Result<Vec<PathBuf>> {
        let mut variables = vec!["GTEST_BRIEF=1".to_string()];
        let mut options = Vec::new();
        match self.cases {
            Cases::InProgram => {
                variables.push(format!("GTEST_TOTAL_SHARDS={}", self.one_in));
                variables.push("GTEST_SHARD_INDEX=0".into());
            }
            Cases::Records { file, trailer, variable } => {
                let all = std::fs::read(root.join("usr/share").join(file))?;
                let sample = directory.join(file.rsplit('/').next().unwrap_or(file));
                std::fs::write(&sample, thin(&all, trailer, self.one_in)?)?;
                match variable {
                    Some(name) => variables.push(format!("{name}={}/", directory.display())),
                    None => options.extend(["--data".into(), sample.display().to_string()]),
                }
            }
        }
        let program = [
            format!("/usr/libexec/rocm/{}", self.program),
            format!("--gtest_filter={}", self.filter),
        ];
        let words = ["env".into()].into_iter().chain(variables).chain(program).chain(options);
        Ok(words.map(PathBuf::from).collect())
    }
}

fn thin(all: &[u8], trailer: &[u8], one_in: usize) -> Result<Vec<u8>> {
    let trailer_at = all.windows(trailer.len()).position(|bytes| bytes == trailer);
    let trailer_at = trailer_at.ok_or("the file of cases has an unknown header")?;
    let (header, records) = all.split_at(trailer_at + trailer.len());
    let kept = records.chunks(trailer_at - trailer.len()).step_by(one_in);
    Ok([header].into_iter().chain(kept).collect::<Vec<_>>().concat())
}
