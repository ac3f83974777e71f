def test_the_demo_needs_no_account_and_leaves_nothing(home):
    printed = home.pisub("demo").stdout
    assert "no model" in printed.splitlines()[0]
    assert "echo (after 2 earlier messages): Any risks?" in printed
    assert "Plan the invoice export." in printed.partition("$ pisub search")[2].partition("$ pisub list")[0]
    assert not home.runs_dir.exists()
