// For both packages: the lint puts this file above them.
import typescript from "typescript-eslint";

// These show text in which VS Code finds links or icons.
const SINKS = "/^(show(Information|Warning|Error)Message|showQuickPick|withProgress|createTreeView|registerCommand|TreeItem|MarkdownString)$/";

export default [
    ...typescript.configs.strictTypeChecked,
    {
        languageOptions: { parserOptions: { projectService: true, tsconfigRootDir: import.meta.dirname } },
        rules: {
            "@typescript-eslint/no-confusing-void-expression": ["error", { ignoreArrowShorthand: true }],
            "@typescript-eslint/restrict-template-expressions": ["error", { allowNumber: true }],
            "eqeqeq": "error",
        },
    },
    {
        files: ["vscode/**/*.ts"],
        ignores: ["vscode/src/editor/ui.ts"],
        rules: {
            "no-restricted-syntax": ["error", {
                selector: `MemberExpression[property.name=${SINKS}]`,
                message: "Use ui.ts, which makes text from a sandbox inert.",
            }],
        },
    },
];
