from sb3_attention.cli import main

if __name__ == "__main__":
    main()
