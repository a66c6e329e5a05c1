name: evalgate

on:
  pull_request:
  push:
    branches: [main] # a pull request can read the judge cache that a run on main has saved

permissions:
  contents: read

concurrency:
  group: evalgate-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  gate:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    permissions:
      contents: read
      pull-requests: write # only for --evalgate-comment
    env:
      JUDGE_CACHE: "@CACHE@"
    defaults:
      run:
        working-directory: "@FOLDER@"
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - name: Install your project
        # Use your own install command. It must bring pytest-evalgate, by path or git URL.
        run: python -m pip install -r requirements.txt
      - name: Fetch the base branch, whose baselines the gates must also meet
        if: github.base_ref
        run: git fetch --no-tags --depth=1 origin "+refs/heads/$GITHUB_BASE_REF:refs/remotes/origin/$GITHUB_BASE_REF"
      - uses: actions/cache/restore@v4
        id: cache
        with:
          path: ${{ env.JUDGE_CACHE }}
          key: evalgate-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: evalgate-
      - name: Run the gates
        env:
          GITHUB_TOKEN: ${{ github.token }}
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
          # Forks and Dependabot get no secrets, so they run only the gates that need no judge.
          NO_SECRETS: ${{ github.secret_source != 'Actions' }}
        run: |
          select=()
          if [ "$NO_SECRETS" = true ] && [ -z "$OPENAI_API_KEY" ]; then
            echo "::warning title=evalgate::This run has no secrets. Gates that need a judge are left out."
            select=(-m "not evalgate_judge")
          fi
          python -m pytest evals --evalgate --evalgate-comment "${select[@]}" \
            --evalgate-html="$RUNNER_TEMP/evalgate/report.html" \
            --evalgate-json="$RUNNER_TEMP/evalgate/result.json"
      - uses: actions/cache/save@v4 # also after a red run, so that a re-run pays for nothing twice
        if: always() && steps.cache.outcome == 'success' && hashFiles(format('{0}/**', env.JUDGE_CACHE)) != ''
        with:
          path: ${{ env.JUDGE_CACHE }}
          key: ${{ steps.cache.outputs.cache-primary-key }}
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: evalgate
          path: ${{ runner.temp }}/evalgate
          if-no-files-found: ignore
