from rail_recon.cli.main import main

main()
