//! Whether this process is one of several that a launcher has started.

use std::{env, fmt};

use super::{Error, ErrorKind};

const OVERRIDE: &str = "SERRANO_LAUNCHER";

/// The variable by which a launcher has announced itself.
pub(super) struct Launcher {
    variable: &'static str,
    /// Not every launcher says how many processes it has started.
    pub ranks: Option<usize>,
}

impl Launcher {
    pub fn detect() -> Result<Option<Self>, Error> {
        match env::var_os(OVERRIDE).filter(|choice| !choice.is_empty() && choice != "auto") {
            None => Ok(Self::announced()),
            Some(choice) if choice == "none" => Ok(None),
            Some(choice) if choice == "mpi" => Ok(Some(Self { variable: OVERRIDE, ranks: None })),
            Some(choice) => {
                let cause = format!("`{OVERRIDE}` is {choice:?}; it must be auto, mpi or none");
                Err(Error::new(ErrorKind::Config, None, cause))
            }
        }
    }

    fn announced() -> Option<Self> {
        let number = |variable| env::var(variable).ok()?.parse::<usize>().ok();
        let counted = |variable| Some(Self { variable, ranks: Some(number(variable)?) });
        let present = |variable| env::var_os(variable).map(|_| Self { variable, ranks: None });
        // A batch script has `SLURM_NTASKS` too, though it is one process and no step.
        let in_step = env::var_os("SLURM_STEP_ID").is_some() || number("SLURM_PROCID") > Some(0);
        (["OMPI_COMM_WORLD_SIZE", "PMI_SIZE"].into_iter().find_map(counted))
            .or_else(|| present("PMI_PORT"))
            .or_else(|| counted("SLURM_STEP_NUM_TASKS"))
            .or_else(|| present("PMIX_RANK"))
            .or_else(|| counted("SLURM_NTASKS").filter(|_| in_step))
    }

    /// Whether an MPI that sees only this process must have missed the others.
    #[cfg(feature = "mpi")]
    pub fn expects_company(&self) -> bool {
        self.variable != OVERRIDE && self.ranks != Some(1)
    }

    /// The error for a process that cannot join the others.
    pub fn refusal(&self, cause: impl fmt::Display) -> Error {
        let alone = format!("or set {OVERRIDE}=none to run this process on its own");
        Error::new(ErrorKind::Launcher, None, format!("{cause}, {alone}"))
    }
}

impl fmt::Display for Launcher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}={}", self.variable, env::var_os(self.variable).unwrap_or_default().display())
    }
}
