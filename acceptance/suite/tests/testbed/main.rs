//! Tests of the testbed itself. None of them needs the provider to work.

mod control_plane;
