"""What happens before step 0: choosing terms, and finding the frequencies to start from."""
