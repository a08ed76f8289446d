//! The testbed's binary is in this package so that Cargo builds it for every acceptance test.

fn main() {
    rediskube_testbed::cli::main()
}
