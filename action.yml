name: pytest-evalgate
description: Run a project's LLM and RAG regression gates, keeping the replies that were paid for between runs.

inputs:
  args:
    description: More arguments for pytest, such as the folder of the gates. Quotes group words; nothing is expanded.
    default: ""
  working-directory:
    description: The project's root, where .evalgate_cache is kept.
    default: .
  base:
    description: The branch whose committed baselines the gates must also meet.
    default: ${{ github.base_ref || github.event.merge_group.base_ref }}
  comment:
    description: "true keeps one comment on the pull request up to date. It needs pull-requests: write."
    default: "false"
  judged:
    description: Whether to run the gates that need a judge. auto leaves them out where GitHub withholds secrets.
    default: auto
  live:
    description: true asks the models again, past all recorded and cached replies. It is meant for a scheduled run.
    default: "false"
  name:
    description: Names the cache and the artifact. Each use in one workflow needs its own.
    default: evalgate

outputs:
  verdict:
    description: pass, regressed or invalid.
    value: ${{ steps.gate.outputs.verdict }}
  result:
    description: The path of the result JSON.
    value: ${{ steps.gate.outputs.result }}

runs:
  using: composite
  steps:
    - id: install
      name: Install pytest-evalgate, unless the project has
      shell: bash
      run: |
        python -c 'import importlib.metadata as m; m.version("pytest-evalgate")' 2>/dev/null ||
          python -m pip install "$GITHUB_ACTION_PATH"

    - id: fetch
      name: Fetch the base branch
      if: inputs.base != ''
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        BASE: ${{ inputs.base }}
      run: |
        branch=${BASE#refs/heads/}
        options=(--no-tags)
        # A depth would cut the history of a full clone, which later steps may need.
        if [ "$(git rev-parse --is-shallow-repository)" = true ]; then options+=(--depth=1); fi
        git fetch "${options[@]}" origin "+refs/heads/$branch:refs/remotes/origin/$branch"

    - id: restore
      name: Restore the cache
      uses: actions/cache/restore@v6
      with:
        path: ${{ inputs.working-directory }}/.evalgate_cache
        key: ${{ inputs.name }}-${{ github.run_id }}-${{ github.run_attempt }}
        restore-keys: |
          ${{ inputs.name }}-${{ github.run_id }}-
          ${{ inputs.name }}-

    - id: gate
      name: Run the gates
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        ARGS: ${{ inputs.args }}
        BASE: ${{ inputs.base }}
        COMMENT: ${{ inputs.comment }}
        COMMENT_TOKEN: ${{ inputs.comment == 'true' && github.token || '' }}
        JUDGED: ${{ inputs.judged }}
        LIVE: ${{ inputs.live }}
        SECRET_SOURCE: ${{ github.secret_source }}
      run: |
        refuse() { echo "::error title=evalgate::$1"; exit 2; }
        out=$(mktemp -d "$RUNNER_TEMP/evalgate.XXXXXX")
        options=(--evalgate "--evalgate-json=$out/result.json" "--evalgate-html=$out/report.html")
        if [ -n "$BASE" ]; then options+=("--evalgate-base=origin/${BASE#refs/heads/}"); fi
        case $COMMENT in
          true)
            export GITHUB_TOKEN=$COMMENT_TOKEN
            case $GITHUB_EVENT_NAME in push | schedule | merge_group) ;; *) options+=(--evalgate-comment) ;; esac
            ;;
          false) ;;
          *) refuse "The input comment must be true or false." ;;
        esac
        case $LIVE in
          true) options+=(--evalgate-live) ;;
          false) ;;
          *) refuse "The input live must be true or false." ;;
        esac
        has_key=true
        if [ "$SECRET_SOURCE" != Actions ] && [ "${OPENAI_API_KEY:-placeholder}" = placeholder ]; then
          has_key=false
          export OPENAI_API_KEY=placeholder # replay needs no key, but an SDK won't start without one
        fi
        if [ "$JUDGED" = auto ]; then JUDGED=$has_key; fi
        case $JUDGED in
          true) ;;
          false)
            options+=(-m "not evalgate_judge")
            echo "::warning title=evalgate::Gates that need a judge are left out of this run."
            ;;
          *) refuse "The input judged must be auto, true or false." ;;
        esac

        # Python splits ARGS into words, so that no shell reads it as code.
        status=0
        python -c 'import os, shlex, sys, pytest
        sys.exit(pytest.main(sys.argv[1:] + shlex.split(os.environ["ARGS"])))' "${options[@]}" || status=$?

        verdict=invalid
        if [ -f "$out/result.json" ]; then
          verdict=$(python -c 'import json, sys; print(json.load(sys.stdin.buffer)["verdict"], end="")' <"$out/result.json")
          printf 'result=%s\nfolder=%s\n' "$out/result.json" "$out" >>"$GITHUB_OUTPUT"
        fi
        echo "verdict=$verdict" >>"$GITHUB_OUTPUT"
        exit "$status"

    # A step of its own, since a run that is cancelled has paid for replies too.
    - id: look
      name: Look for a cache to save
      if: always() && steps.restore.outcome == 'success'
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      run: if [ -d .evalgate_cache ]; then echo "cached=true" >>"$GITHUB_OUTPUT"; fi

    # actions/cache alone saves nothing after a red run, whose re-run would then pay again,
    # and might pass by luck.
    - id: save
      name: Save the cache
      if: always() && steps.look.outputs.cached == 'true'
      uses: actions/cache/save@v6
      with:
        path: ${{ inputs.working-directory }}/.evalgate_cache
        key: ${{ steps.restore.outputs.cache-primary-key }}

    - id: upload
      name: Keep the result and the HTML report
      # Enterprise Server does not run this action.
      if: always() && steps.gate.outputs.folder != '' && (github.server_url == 'https://github.com' || endsWith(github.server_url, '.ghe.com'))
      uses: actions/upload-artifact@v7
      with:
        name: ${{ inputs.name }}
        path: ${{ steps.gate.outputs.folder }}
        overwrite: true
