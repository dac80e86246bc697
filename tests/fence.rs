//! What is done before `main`. It has a process to itself, since any runtime would hide the difference.

#![cfg(all(target_os = "linux", not(miri)))]

fn membarrier(command: libc::c_int) -> libc::c_long {
    // SAFETY: membarrier(2) takes three integers and touches no memory of ours.
    unsafe { libc::syscall(libc::SYS_membarrier, command, 0, 0) }
}

#[test]
fn the_first_runtime_need_not_wait_to_register_for_membarrier() {
    let (offered, fence) = (membarrier(libc::MEMBARRIER_CMD_QUERY), libc::MEMBARRIER_CMD_PRIVATE_EXPEDITED);
    let is_offered = offered > 0 && offered & libc::c_long::from(fence) != 0;
    let is_wanted = std::env::var_os("SERRANO_PORTABLE").is_none_or(|value| value != "1");
    // The kernel refuses this fence to a process that has not registered.
    assert_eq!(membarrier(fence) == 0, is_offered && is_wanted);
    assert_eq!(serrano::sync::join(|| 6, || 7), (6, 7));
}
