name: Prepare
description: Gives an Ubuntu runner what the tests need

runs:
  using: composite
  steps:
    - uses: dtolnay/rust-toolchain@1.95.0
      with:
        components: clippy, rustfmt
    - uses: Swatinem/rust-cache@v2
    - uses: mamba-org/setup-micromamba@v2
    - name: Allow the testbed's namespaces and network
      shell: bash
      run: |
        sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
        sudo modprobe -a bridge veth
