//! For the writes that happen outside the loop, which has its own patience.

use std::time::Duration;

use super::Error;

const ATTEMPTS: u32 = 5;
const FIRST_PAUSE: Duration = Duration::from_millis(100);

pub trait MayPass {
    fn may_pass(&self) -> bool;
}

impl MayPass for Error {
    fn may_pass(&self) -> bool {
        self.is_transient()
    }
}

/// An attempt that failed may have taken effect, so each must start from what it finds.
pub async fn retried<T, E: MayPass, F: Future<Output = Result<T, E>>>(
    attempt: impl Fn() -> F,
) -> Result<T, E> {
    for failures in 0..ATTEMPTS - 1 {
        match attempt().await {
            Err(error) if error.may_pass() => {}
            outcome => return outcome,
        }
        tokio::time::sleep(FIRST_PAUSE * (1 << failures)).await;
    }
    attempt().await
}
