//! The simulation relies on a server not exiting while its only whole copy is in memory.

use rediskube_acceptance::BareServer;

#[test]
fn a_server_does_not_stop_before_its_first_append_only_file_is_written() {
    for package in BareServer::packages() {
        let server = BareServer::start(package, "save \"\"\nrdb-key-save-delay 1000000\n").unwrap();
        let mut connection = server.connect().unwrap();
        let mut run = |line: &str| {
            let mut words = line.split(' ');
            let mut command = redis::cmd(words.next().unwrap());
            command.arg(Vec::from_iter(words)).exec(&mut connection)
        };
        for key in 0..60 {
            run(&format!("SET {key} value")).unwrap();
        }
        // A replica turns it on in the same way after a full sync.
        run("CONFIG SET appendonly yes").unwrap();
        let refusal = run("SHUTDOWN").unwrap_err().to_string();
        assert!(
            refusal.contains("trying to SHUTDOWN"),
            "{}: {refusal}",
            package.version
        );
        run("CONFIG SET appendonly no").unwrap();
    }
}
