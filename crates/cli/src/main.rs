fn main() -> std::process::ExitCode {
    snowmelt_cli::main(std::env::args_os().collect()).into()
}
