fn main() -> std::process::ExitCode {
    streamgauge::run()
}
