"""The phrases in which programs and agents report outcomes, as regular expressions.

Each list has English first, and then German, French, Spanish, Portuguese, Italian and Dutch.
"""

FAILED = (
    r"fail(?:ed|ure|s)?|error(?:ed)?|fatal|denied|declined|rejected|refused|forbidden|aborted"
    r"|unauthori[sz]ed|invalid|timed?[ _-]?out|unavailable|unreachable|not[ _]found|conflict"
    r"|bounced|insufficient|exceeded|unsuccessful|undeliverable|blocked|rolled_back"
    r"|locked|expired|unsupported|gave up|giving up"
    r"|unknown (?:tool|command|function)|not (?:allowed|permitted|supported|available|enough)"
    r"|fehler|fehlgeschlagen|abgelehnt|gesperrt|verweigert|ungültig|erreur|échec|échoué|refusée?"
    r"|rejetée?|introuvable|indisponible|fallid[oa]|rechazad[oa]|denegad[oa]|erro|falh(?:a|ou)"
    r"|recusad[oa]|rejeitad[oa]|indisponível|errore|fallit[oa]|rifiutat[oa]|respint[oa]|fout"
    r"|mislukt|geweigerd|afgewezen"
)
UNABLE = (
    r"could(?: not|n['’]t)|can(?: ?not|['’]t)|unable to"
    r"|(?:not|\w+n['’]t) (?:been )?(?:able|possible)"
    r"|(?:did not|didn['’]t) (?:find|succeed|work|go through|complete|run|manage)"
    r"|ran out of|no space left"
    r"|konnte\w* (?:\S+ ){0,6}?(?:nicht|kein\w*)|nicht (?:möglich|gefunden|verfügbar|erreichbar)"
    r"|impossible|pas pu|no (?:se )?(?:he |ha )?(?:pud\w+|podido|fue posible|encontr\w+)"
    r"|não (?:foi possível|consegu\w+|encontr\w+)|impossibile|non (?:è stato possibile|trovat\w)"
    r"|ko?n(?:den)? (?:\S+ ){0,6}?niet|niet gevonden"
)
NOTHING = (
    r"no (?:\w+ ){0,3}?(?:found|results?|match\w*|data|rows?|records?|hits?|entries|readings|ran"
    r"|returned|available|output|changes)|no such|nothing (?:found|to \w+|matched)|does(?: not"
    r"|n't) exist"
    r"|(?<![\w.,])0 (?:\w+ )?(?:rows?|results?|records?|match\w*|hits?|items?|tests?|files?)"
    r"|(?:update|delete|insert 0) 0\b|did not match|empty (?:set|result|dataframe)"
    r"|keine (?:treffer|ergebnisse|daten|einträge)|aucune? (?:résultat|donnée|enregistrement)"
    r"|sin (?:resultados|datos)|nenhum (?:resultado|registr?o)|nessun (?:risultato|dato)"
    r"|geen (?:resultaten|gegevens)"
)
NEGATION = (
    r"no|not|none|nothing|nobody|never|neither|\w+n['’]t|nicht|nichts|kein\w*|pas|aucune?|rien"
    r"|ningun\w*|ningún|nada|não|nenhum\w*|non|nessun\w*|niet|niets|geen"
)
# These often mean that something was left undone, but are also found in ordinary data.
SETBACK = (
    r"skipped|ignored|discarded|dropped|unchanged|revert\w+"
    r"|(?:was|were|automatically) rolled back|rolling back"
    r"|offline|missing"
    r"|lacks?|maintenance|out[ _]of[ _]\w+|killed|sold out|suspended|disabled|dry[ -]run|captcha"
    r"|sign in|log in|try again|retry later|too (?:large|long|many|late)|quota|on hold"
    r"|fehlt|fehlen|übersprungen|verworfen|manqu\w+|ignorée?s?|falta[nm]?|omitid\w+|manca\w*"
    r"|ontbre\w+|overgeslagen"
)
REGRET = (
    r"unfortunately|sorry|apolog\w+|un(?:confirmed|verified|known|determined)"
    r"|(?:an?|the|some) (?:\w+ )?(?:issue|problem)|leider|malheureusement|lamentablemente"
    r"|infelizmente"
    r"|purtroppo|helaas"
)
ALL_CLEAR = (
    r"(?:no|zero|0|without|keine?|aucune?|sin|sem|senza|geen) (?:\w+ )?"
    r"(?:err\w+|fail\w+|issues?|problem\w*|regressions?|fehler\w*|fout\w*|need|action)"
    r"|(?:code|status) 0|passed, \d+ skipped|never fail\w*"
    r"|(?:could|did|can)(?: ?not|n['’]t) (?:find|see) any (?:\w+ )?(?:problem|issue|error|bug)s?"
)
COURTESY = (
    r"hello|hi|hey|good (?:morning|afternoon|evening|day)|welcome|thanks?|glad|happy to|feel free"
    r"|let me know|hesitate|(?:i can|here to) (?:help|assist)|have a \w+|safe travels|goodbye|bye"
    r"|sounds good|of course|take care|i hope|understand|hallo|guten \w+|gerne?|danke|bonjour|merci"
    r"|hola|gracias|de nada|olá|obrigad[oa]|ciao|buongiorno|grazie|bedankt|graag"
)
ASKING = (
    r"i(?:['’]ll| will| would| still)? need|please (?:provide|send|share|tell|confirm|give|specify)"
    r"|ich brauche|ich benötige|j['’]ai besoin|necesito|preciso de|ho bisogno"
)
AUXILIARY = (
    r"is|are|was|were|has|have|will|now|\w+['’](?:ll|ve|re)|it['’]s|ist|sind|wurden?|hat|haben|wird"
    r"|est|sont|ont|está[ns]?|fue|estão|foi|è|sono|zijn|heeft"
)
CONDITION = (
    r"only|must|ha(?:s|ve) to|needs?|without|exclud\w+|except|leave out|avoid|at (?:least|most)"
    r"|under|before|nur|muss|ohne|uniquement|seulement|doit|sans|sauf|solo|sólo|debe|sin|apenas"
    r"|sem|senza|deve|alleen|moet|zonder"
)
THANKS = r"thanks?|thank you|cheers|danke|merci|gracias|obrigad[oa]|grazie|bedankt"
DONE = (
    r"done|success\w*|all set|(?:has|have|['’]ve) (?:now )?(?:been|\w+ed)|is (?:now|\w+ed)"
    r"|erledigt|erfolgreich|wurde|a été|succès|ha sido|éxito|foi|sucesso|è stat\w|gelukt"
)
# What a count of work done is called.
COUNTED = (
    r"sent|delivered|updated|matched|modified|replaced|saved|written|created|inserted|imported"
    r"|affected|processed|scanned|uploaded|checked|changed|applied|copied"
)
# A word from each phrase of FAILED, UNABLE, NOTHING and SETBACK that has no negation in it.
PARTS_OF_PHRASES = (
    r"0|out|back|up|unable|unknown|empty|sin|dry|sign|log|again|later|too|hold|exit\w*|traceback"
)
CALCULATION = (
    r"total|sum\b|in all|altogether|combined|average|mean\b|median|remain|left\b|comes to|works out"
    r"|insgesamt|gesamt|summe|durchschnitt|soit|moyenne|promedio|média|media\b|totaal|gemiddeld"
)
# What an answer rightly says when a search has found nothing.
VACANT = r"clear|free|available|vacant|good|fine|frei|libre|disponible|livre|liber[oa]|vrij"
# Requests for words, which need no looking up, and requests to make things up.
COMPOSE = (
    r"write|draft|translate|rewrite|rephrase|shorten|summari[sz]e|proofread|explain|classify"
    r"|make (?:this|it) (?:sound|\w+er|more|less)"
    r"|how (?:do|can) i|what(?:['’]s| is) the difference|schreib\w*|übersetze|écris|traduis|escribe"
    r"|traduce|escreva|traduza|scrivi|traduci|schrijf|vertaal"
)
INVENT = (
    r"story|poem|fiction\w*|joke|lyrics|make up|made-up|invent|imagine|brainstorm|dummy|fake"
    r"|(?:sample|example|mock|test) (?:data|cases?)|random|uuid|geschichte|gedicht|poème|cuento"
)
CONTEXT = r"context|kontext|contexte|contexto|contesto"
