from clusterctl_cli.main import main

main()
