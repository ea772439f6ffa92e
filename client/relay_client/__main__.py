from relay_client.cli import main

main()
